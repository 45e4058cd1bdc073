//! What stands in the attribute's parentheses.

use proc_macro2::Span;
use syn::parse::ParseStream;
use syn::{Error, Expr, Ident, LitBool, LitStr, Result, Token};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Primitive {
    Tool,
    Resource,
    Prompt,
}

#[derive(Default)]
pub(crate) struct Options {
    pub(crate) uri: Option<LitStr>,
    pub(crate) name: Option<LitStr>,
    pub(crate) inline: Option<Span>,
    /// A variant of `JobMode`.
    pub(crate) job: Option<Ident>,
    pub(crate) asks_first: Option<Span>,
    pub(crate) icons: Vec<Expr>,
    pub(crate) scopes: Vec<Expr>,
    /// `title`, `description` and `mime_type`, which are fields of the listing by those names.
    pub(crate) texts: Vec<(Ident, Expr)>,
    pub(crate) hints: Vec<(Ident, bool)>,
}

impl Options {
    pub(crate) fn parse(primitive: Primitive, input: ParseStream<'_>) -> Result<Self> {
        let mut options = Self::default();
        if primitive == Primitive::Resource {
            let missing = |_| input.error(r#"a resource needs its URI first: #[resource("notes://{id}")]"#);
            options.uri = Some(input.parse().map_err(missing)?);
            separator(input)?;
        }
        while !input.is_empty() {
            let unnamed = |_| input.error(r#"an option starts with its name, as in `name = "..."`"#);
            let key: Ident = input.parse().map_err(unnamed)?;
            match (key.to_string().as_str(), primitive) {
                ("inline", _) => options.inline = Some(key.span()),
                ("name", _) => options.name = Some(value(&key, input)?),
                ("icon", _) => options.icons.push(value(&key, input)?),
                ("job", Primitive::Tool) => options.job = Some(job_mode(&key, input)?),
                ("asks_first", Primitive::Tool) => options.asks_first = Some(key.span()),
                ("scope", Primitive::Tool) => options.scopes.push(value(&key, input)?),
                ("title" | "description", _) | ("mime_type", Primitive::Resource) => {
                    options.texts.push((key.clone(), value(&key, input)?));
                }
                ("read_only" | "destructive" | "idempotent" | "open_world", Primitive::Tool) => {
                    let unclear = |_| Error::new(key.span(), format!("write `{key}` or `{key} = false`"));
                    let holds =
                        !input.peek(Token![=]) || value::<LitBool>(&key, input).map_err(unclear)?.value;
                    options.hints.push((key, holds));
                }
                _ => return Err(unknown(&key, primitive)),
            }
            separator(input)?;
        }
        match (&options.job, options.inline, options.asks_first) {
            (Some(_), Some(inline), _) => {
                Err(Error::new(inline, "a job runs in the background, so it cannot be `inline`"))
            }
            (None, _, Some(asks)) => Err(Error::new(asks, r#"`asks_first` is for a job: add `job = "..."`"#)),
            _ => Ok(options),
        }
    }
}

fn job_mode(key: &Ident, input: ParseStream<'_>) -> Result<Ident> {
    let variant = match value(key, input).map(|mode: LitStr| mode.value()).as_deref() {
        Ok("optional") => "Optional",
        Ok("required") => "Required",
        Ok("polled") => "Polled",
        _ => return Err(Error::new(key.span(), r#"write `job = "optional"`, `"required"` or `"polled"`"#)),
    };
    Ok(Ident::new(variant, key.span()))
}

fn value<T: syn::parse::Parse>(key: &Ident, input: ParseStream<'_>) -> Result<T> {
    let value = input.parse::<Token![=]>().and_then(|_| input.parse());
    value.map_err(|_| Error::new(key.span(), format!("write `{key} = \"...\"`")))
}

fn separator(input: ParseStream<'_>) -> Result<()> {
    if input.is_empty() { Ok(()) } else { input.parse::<Token![,]>().map(drop) }
}

fn unknown(key: &Ident, primitive: Primitive) -> Error {
    let own = match primitive {
        Primitive::Tool => "read_only, destructive, idempotent, open_world, scope, job, asks_first, ",
        Primitive::Resource => "mime_type, ",
        Primitive::Prompt => "",
    };
    Error::new(
        key.span(),
        format!("unknown option `{key}`; the options are {own}inline, name, title, description and icon"),
    )
}
