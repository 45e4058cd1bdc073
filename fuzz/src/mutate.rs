//! Mutations that keep JSON valid. Most of libFuzzer's own break it, and then reach nothing past the scanner.

use std::hash::{DefaultHasher, Hash, Hasher};

use mcpwire_core::Json;

/// A mutator for input that is JSON, or several pieces of it between `|`. `dictionary` is the text of the
/// target's own, from which it takes the entries that are whole members, such as `"\"type\":\"string\""`.
pub fn mutate_json(dictionary: &str, data: &mut [u8], size: usize, max_size: usize, seed: u32) -> usize {
    let mut dice = Dice(DefaultHasher::new());
    seed.hash(&mut dice.0);
    match dice.pick(&[true, true, false]).then(|| mutated(dictionary, &data[..size], &mut dice)).flatten() {
        Some(new) if new.len() <= max_size => {
            data[..new.len()].copy_from_slice(&new);
            new.len()
        }
        _ => libfuzzer_sys::fuzzer_mutate(data, size, max_size),
    }
}

fn mutated(dictionary: &str, input: &[u8], dice: &mut Dice) -> Option<Vec<u8>> {
    let mut values: Vec<_> = input.split(|&byte| byte == b'|').flat_map(Json::parse).collect();
    let mut next = 0;
    while let Some(&value) = values.get(next) {
        values.extend(value.elements().chain(value.members().map(|member| member.value)));
        next += 1;
    }
    if values.is_empty() {
        return None;
    }
    let (old, other, scalar) = (dice.pick(&values), dice.pick(&values), dice.pick(&SCALARS));
    let entries = dictionary.lines().filter(|line| line.starts_with(r#""\""#) && line.contains(r#"\":"#));
    let entry = dice.pick(&entries.collect::<Vec<_>>());
    let member = serde_json::from_str::<String>(entry).ok()?;
    let name = member.split_once(':')?.0;

    let mut children: Vec<_> = old.elements().map(|element| element.to_string()).collect();
    children
        .extend(old.members().map(|one| format!("{}:{}", serde_json::json!(one.key.decode()), one.value)));
    let at = dice.below(children.len() + 1);
    let new = match dice.below(12) {
        0 => other.to_string(),
        1 => serde_json::json!(old.as_str()).to_string(),
        2 => format!("[{old}]"),
        3 => format!("{{{name}:{old}}}"),
        4 => format!("{{{member}}}"),
        choice if old.is_object() || old.as_str().starts_with('[') => {
            match (choice, old.is_object()) {
                (5 | 6, _) if at < children.len() => _ = children.remove(at),
                (7, true) => children.insert(at, format!("{name}:{other}")),
                (_, true) => children.insert(at, member),
                (7..10, false) => children.insert(at, other.to_string()),
                (_, false) => children.insert(at, scalar.into()),
            }
            let text = old.as_str();
            format!("{}{}{}", &text[..1], children.join(","), &text[text.len() - 1..])
        }
        _ => scalar.into(),
    };
    let start = old.as_bytes().as_ptr().addr() - input.as_ptr().addr();
    Some([&input[..start], new.as_bytes(), &input[start + old.as_bytes().len()..]].concat())
}

struct Dice(DefaultHasher);

impl Dice {
    fn below(&mut self, count: usize) -> usize {
        self.0.write_u8(0);
        (self.0.finish() % count as u64) as usize
    }

    fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.below(options.len())]
    }
}

#[rustfmt::skip]
const SCALARS: [&str; 20] = [
    "null", "true", "false", "0", "1", "-1", "-0", "1.0", "1.5", "1e2", "256", "9223372036854775808",
    "18446744073709551616", "1e400", "{}", "[]", r#""""#, r#""a""#, r#""1""#, r#""\ud800""#,
];
