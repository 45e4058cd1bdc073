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
        Ok(options)
    }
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
        Primitive::Tool => "read_only, destructive, idempotent, open_world, scope, ",
        Primitive::Resource => "mime_type, ",
        Primitive::Prompt => "",
    };
    Error::new(
        key.span(),
        format!("unknown option `{key}`; the options are {own}inline, name, title, description and icon"),
    )
}
