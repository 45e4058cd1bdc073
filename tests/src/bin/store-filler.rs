//! Writes up to 1,000 records of 100 kB to the store at its argument, and prints each key that was acknowledged.
//! It is a program so that a test can limit the size of its files.

use mcpwire::service::store::Change;

#[tokio::main]
async fn main() -> mcpwire::Result<()> {
    let store = mcpwire::store::open(std::env::args_os().nth(1).unwrap_or_default()).await?;
    for key in 0..1000 {
        store.commit(vec![Change::put(key.to_string(), vec![b'x'; 100_000], None)]).await?;
        println!("{key}");
    }
    Ok(())
}
