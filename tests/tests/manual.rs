//! The Markdown pages as a whole. Their Rust code is compiled as the doc tests of this package.

use std::fs;
use std::path::{Path, PathBuf};

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let (mut links, mut broken) = (0, Vec::new());
    for page in pages() {
        for line in prose(&page) {
            let targets = line.split("](").skip(1).filter_map(|rest| rest.split(')').next());
            for target in targets.filter(|target| !target.contains("://")) {
                let (file, anchor) = target.split_once('#').unwrap_or((target, ""));
                let file = if file.is_empty() { page.clone() } else { page.with_file_name("").join(file) };
                links += 1;
                if !file.exists() || !anchor.is_empty() && !anchors(&file).contains(&anchor.to_owned()) {
                    broken.push(format!("{}: {target}", page.display()));
                }
            }
        }
    }
    assert!(links > 0 && broken.is_empty(), "{broken:#?}");
}

#[test]
fn every_page_with_rust_code_is_compiled() {
    let listed = include_str!("../src/lib.rs");
    let mut with_code = pages();
    with_code.retain(|page| fs::read_to_string(page).unwrap().contains("```rust"));
    assert!(!with_code.is_empty());
    for page in with_code {
        let name = page.strip_prefix(root()).unwrap().to_str().unwrap().replace('\\', "/");
        assert!(listed.contains(&format!("{name:?}")), "tests/src/lib.rs does not list {name}");
        assert!(!fs::read_to_string(page).unwrap().contains("```rust,ignore"), "{name} has ignored code");
    }
}

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn pages() -> Vec<PathBuf> {
    let files = [root(), &root().join("docs")].map(|folder| fs::read_dir(folder).unwrap());
    let files = files.into_iter().flatten().map(|entry| entry.unwrap().path());
    files.filter(|file| file.extension().is_some_and(|extension| extension == "md")).collect()
}

/// The lines outside code blocks.
fn prose(page: &Path) -> Vec<String> {
    let text = fs::read_to_string(page).unwrap();
    text.split("\n```").step_by(2).flat_map(str::lines).map(str::to_owned).collect()
}

/// The headings, as a forge spells them in a URL.
fn anchors(page: &Path) -> Vec<String> {
    let anchor = |heading: &String| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|letter: char| !letter.is_alphanumeric() && !"-_".contains(letter), "")
    };
    prose(page).iter().filter(|line| line.starts_with('#')).map(anchor).collect()
}
