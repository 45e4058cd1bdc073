//! Slow work as a job: hashing a directory tree, with progress and partial results.
//!
//! `checksums ROOT [STORE]` serves the tree under `ROOT` on stdio. With a store, such as `jobs.db` or
//! `redis://127.0.0.1`, results outlive the process.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use mcpwire::JobMode;
use mcpwire::prelude::*;
use sha2::{Digest, Sha256};
use walkdir::WalkDir;

struct Root(PathBuf);

/// Gives the SHA-256 of each file in a folder and below it, as sha256sum prints them.
#[tool(job = "optional", read_only)]
fn hash_tree(
    /// The folder, relative to the root. Default: the root itself.
    folder: Option<&str>,
    root: State<Root>,
    context: &Context,
) -> mcpwire::Result<String> {
    let folder = root.0.join(folder.unwrap_or(".")).canonicalize()?;
    if !folder.starts_with(&root.0) {
        return Err(Error::new("That folder is outside the root"));
    }
    let mut files = Vec::new();
    for entry in WalkDir::new(&folder).sort_by_file_name().into_iter().take_while(|_| !context.is_cancelled())
    {
        files.extend(Some(entry?).filter(|entry| entry.file_type().is_file()));
    }

    let mut lines = Vec::new();
    for file in &files {
        let name = file.path().strip_prefix(&root.0)?.display().to_string();
        context.progress_with_message(lines.len() as f64, Some(files.len() as f64), &name);
        let line = format!("{}  {name}", hash(file.path(), context)?);
        context.partial_result(Content::text(&line));
        lines.push(line);
    }
    Ok(lines.join("\n"))
}

fn hash(file: &Path, context: &Context) -> mcpwire::Result<String> {
    let (mut reader, mut hasher) = (BufReader::with_capacity(1 << 16, File::open(file)?), Sha256::new());
    // A plain `fn` cannot be dropped, so it has to notice by itself that the job was stopped.
    while !context.is_cancelled() {
        let chunk = reader.fill_buf()?;
        if chunk.is_empty() {
            return Ok(hex::encode(hasher.finalize()));
        }
        hasher.update(chunk);
        let length = chunk.len();
        reader.consume(length);
    }
    Err(Error::new("The job was stopped"))
}

#[tokio::main]
async fn main() -> mcpwire::Result<()> {
    let mut arguments = std::env::args().skip(1);
    let root = arguments.next().ok_or_else(|| Error::new("usage: checksums ROOT [STORE]"))?;
    // The same function once more, for hosts that lack the Tasks extension and would time out.
    let polled = hash_tree().job(JobMode::Polled).describe(|tool| tool.name = "start_hashing".into());
    let mut server = Server::new("checksums", "1.0.0").tool(hash_tree).tool(polled);
    if let Some(location) = arguments.next() {
        server = server.store(mcpwire::store::open(&location).await?);
    }
    server.state(Root(Path::new(&root).canonicalize()?)).serve_stdio().await
}
