//! The attributes of the `mcpwire` crate, which re-exports them.

#![forbid(unsafe_code)]

mod expand;
mod options;
mod parameters;

use proc_macro::TokenStream;

use options::Primitive;

/// Makes a function a tool. Its doc comment is the description, and its parameters are the input schema.
///
/// ```ignore
/// /// Finds notes that contain a text.
/// #[tool(read_only)]
/// async fn search(
///     /// The text to look for.
///     query: &str,
///     #[schemars(range(min = 1, max = 100))] limit: Option<u32>,
///     notes: State<Notes>,
///     context: &Context,
/// ) -> mcpwire::Result<Structured<Vec<Note>>> { ... }
/// ```
///
/// A parameter is an argument, unless its type is `State<T>`, `Context` or `&Context`. An argument may be
/// borrowed, and takes `#[serde(...)]`, `#[schemars(...)]` and `#[header("Name")]`, which repeats it in the
/// HTTP header `Mcp-Param-Name`. The trait `ToolOutput` lists what may be returned.
///
/// An `async fn` must not block. A plain `fn` may, and runs on a pool of threads.
///
/// | Option | Meaning |
/// |---|---|
/// | `inline` | This plain `fn` is quick and never blocks: run it where the request is read |
/// | `read_only`, `destructive`, `idempotent`, `open_world` | Hints for the host. Each also takes `= false` |
/// | `scope = "..."` | A scope that callers over HTTP must have. May be repeated |
/// | `job = "optional"`, `"required"` or `"polled"` | The call returns a handle, and the function runs in the background. See `JobMode` |
/// | `asks_first` | The job begins only at `context.start_job()?`, so that the call can ask for input before |
/// | `name = "..."` | The name, instead of the function's |
/// | `title = "..."`, `description = "..."`, `icon = "URL"` | What the host shows |
///
/// The function's name then stands for the tool's definition, which `Server::tool` takes.
#[proc_macro_attribute]
pub fn tool(options: TokenStream, function: TokenStream) -> TokenStream {
    expand::expand(Primitive::Tool, options.into(), function.into()).into()
}

/// Makes a function a resource, or a resource template if the URI has variables.
///
/// ```ignore
/// /// One note, by its number.
/// #[resource("notes://{id}", mime_type = "text/markdown")]
/// fn note(id: u64, notes: State<Notes>) -> Option<String> { ... }
/// ```
///
/// Each variable is a parameter of the same name; one that the URI may leave out, as in `{?page}`, is an
/// `Option`. The trait `ResourceOutput` lists what may be returned.
///
/// The options are `mime_type`, and [`macro@tool`]'s `inline`, `name`, `title`, `description` and `icon`.
#[proc_macro_attribute]
pub fn resource(options: TokenStream, function: TokenStream) -> TokenStream {
    expand::expand(Primitive::Resource, options.into(), function.into()).into()
}

/// Makes a function a prompt. Its parameters are the prompt's arguments, read from the strings that hosts send.
///
/// ```ignore
/// /// Asks for a review of some code.
/// #[prompt]
/// fn review(code: &str, language: Option<Language>) -> String { ... }
/// ```
///
/// The trait `PromptOutput` lists what may be returned. The options are [`macro@tool`]'s `inline`, `name`,
/// `title`, `description` and `icon`.
#[proc_macro_attribute]
pub fn prompt(options: TokenStream, function: TokenStream) -> TokenStream {
    expand::expand(Primitive::Prompt, options.into(), function.into()).into()
}
