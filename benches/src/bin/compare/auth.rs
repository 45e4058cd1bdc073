//! What authentication costs: the same server with nobody checked, with an API key and with a repeated JWT.

use std::{
    io::{BufRead, BufReader, Write},
    net::{Ipv4Addr, TcpListener, TcpStream},
    thread,
    time::{SystemTime, UNIX_EPOCH},
};

use anyhow::{Result, anyhow};
use mcpwire_benches::{
    drivers::{Answer, http},
    table::{Better, SUBJECT, Table},
};
use ring::{
    rand::{SystemRandom, generate},
    signature::{Ed25519KeyPair, KeyPair},
};
use serde_json::{Value, json};

use crate::Run;

/// mcpwire's own column is the anonymous one.
pub(crate) fn tables(run: &Run) -> Result<Vec<Table>> {
    let args = &run.args;
    let (folder, demo) = (tempfile::tempdir()?, args.executables.demo()?);
    let store = ["--store".into(), folder.path().join("keys.db")];
    let create = args.executables.command()?.with(["keys", "create", "bench"]).with(&store);
    let key = create.output(args.cores.other)?.trim().to_owned();
    let (issuer, jwt) = start_issuer()?;
    let entrants = [
        (SUBJECT, demo.clone(), None),
        ("with a key", demo.with(["--auth", "keys"]).with(&store), Some(key)),
        (
            "with a JWT",
            demo.with(["--auth", "oauth", "--issuer", &issuer, "--resource", RESOURCE]),
            Some(jwt),
        ),
    ];
    let mut table =
        Table::new(format!("Calls a second over HTTP/1.1, {} connections", args.in_flight), Better::More);
    for workload in run.workloads(|workload| ["small", "large"].contains(&&*workload.name)) {
        run.heat(
            &mut table,
            workload,
            &entrants.each_ref().map(|entrant| (entrant.0, entrant)),
            |(_, program, token)| {
                let server = http::Server::start_as(
                    token.as_deref(),
                    program,
                    &Answer::Result,
                    workload,
                    args.cores,
                    args.length,
                )?;
                Ok(server.load(args.in_flight.get(), args.length)?.rate)
            },
        )?;
    }
    Ok(vec![table])
}

/// Serves metadata and a key on loopback until the process ends. Returns its URL and a token that it signed.
fn start_issuer() -> Result<(String, String)> {
    let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let url = format!("http://{}", socket.local_addr()?);
    let seed: [u8; 32] = generate(&SystemRandom::new()).map_err(|_| anyhow!("no randomness"))?.expose();
    let key = Ed25519KeyPair::from_seed_unchecked(&seed).map_err(|error| anyhow!("{error}"))?;
    let expires = SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs() + 86_400;
    // The note brings the token to some 800 bytes, as with an RSA signature and a few more claims.
    let claims =
        json!({"iss": url, "aud": RESOURCE, "sub": "bench", "exp": expires, "note": "x".repeat(400)});
    let message = format!("{}.{}", base64(r#"{"alg":"EdDSA"}"#), base64(claims.to_string()));
    let jwt = format!("{message}.{}", base64(key.sign(message.as_bytes())));
    // One document serves as both the metadata and the key set.
    let public = json!({"kty": "OKP", "crv": "Ed25519", "x": base64(key.public_key())});
    let document = json!({"issuer": url, "jwks_uri": url, "keys": [public]});
    thread::spawn(move || socket.incoming().flatten().for_each(|stream| _ = answer(&stream, &document)));
    Ok((url, jwt))
}

fn answer(mut stream: &TcpStream, document: &Value) -> std::io::Result<()> {
    BufReader::new(stream).lines().map_while(Result::ok).find(String::is_empty);
    stream.write_all(format!("HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{document}").as_bytes())
}

fn base64(bytes: impl AsRef<[u8]>) -> String {
    base64_simd::URL_SAFE_NO_PAD.encode_to_string(bytes)
}

const RESOURCE: &str = "https://bench.example/mcp";
