//! `mcpwire keys` and `mcpwire demo --auth`, as separate processes on one store.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread::{scope, sleep};
use std::time::Duration;

use mcpwire::serde_json::{self, Value};

fn mcpwire(folder: &Path, words: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_mcpwire"));
    command.current_dir(folder).args(words.split(' ')).stdin(Stdio::null()).env_remove("MCPWIRE_LOG");
    command
}

/// What it printed, or its complaint.
fn run(folder: &Path, words: &str) -> Result<String, String> {
    let output = mcpwire(folder, words).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

#[test]
fn a_running_server_follows_the_keys_that_other_processes_make_and_revoke() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let mut demo = mcpwire(folder, "demo --http 127.0.0.1:0 --auth keys --store keys.db");
    let mut demo = Running(demo.stderr(Stdio::piped()).spawn().unwrap());
    let mut said = BufReader::new(demo.0.stderr.take().unwrap()).lines();
    let serving = said.next().unwrap().unwrap();
    // A request that is let in gets as far as the 405 for a GET without a session.
    let status = |key: &str| {
        let mut socket = TcpStream::connect(serving.split('/').nth(2).unwrap()).unwrap();
        write!(socket, "GET /mcp HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {key}\r\n\r\n")
            .unwrap();
        BufReader::new(socket).lines().next().unwrap().unwrap()[9..12].to_owned()
    };

    let create = "keys create ada --store keys.db --scope a,b --expires 90d --rate-limit 1/h";
    let printed = run(folder, create).unwrap();
    let key = printed.strip_suffix('\n').unwrap();
    sleep(Duration::from_secs(1));
    assert_eq!([status(key), status(key), status("wrong")], ["405", "429", "401"]);
    run(folder, "keys --store keys.db revoke ada").unwrap();
    sleep(Duration::from_secs(1));
    assert_eq!(status(key), "401");

    let table = run(folder, "keys list --store keys.db").unwrap();
    let row: Vec<_> = table.lines().nth(1).unwrap().split_whitespace().take(5).collect();
    assert_eq!(row, ["ada", &key[..17], "revoked", "a,b", "1/h"]);
}

#[test]
fn a_client_without_a_key_is_told_how_to_send_one() {
    let folder = tempfile::tempdir().unwrap();
    let mut demo = mcpwire(folder.path(), "demo --http 127.0.0.1:0 --auth keys --store keys.db");
    let mut demo = Running(demo.stderr(Stdio::piped()).spawn().unwrap());
    let mut said = BufReader::new(demo.0.stderr.take().unwrap()).lines();
    let serving = said.next().unwrap().unwrap();
    let list = format!("list --url http://{}/mcp", serving.split('/').nth(2).unwrap());
    let complaint = run(folder.path(), &list).unwrap_err();
    assert!(complaint.contains("send its key") && !complaint.contains("login"), "{complaint}");
    let refused = mcpwire(folder.path(), &list).args(["-H", "Authorization: Bearer old"]).output().unwrap();
    assert!(String::from_utf8(refused.stderr).unwrap().contains("in --header is current"));
}

#[test]
fn a_store_that_does_not_fit_the_options_gets_a_warning() {
    let folder = tempfile::tempdir().unwrap();
    run(folder.path(), "keys create ada --store keys.db").unwrap();
    for (options, warning) in
        [("--auth keys --store kyes.db", "has no active key"), ("--store keys.db", "without --auth keys")]
    {
        let mut demo = mcpwire(folder.path(), &format!("demo --http 0 {options}"));
        let mut demo = Running(demo.stderr(Stdio::piped()).spawn().unwrap());
        let said = BufReader::new(demo.0.stderr.take().unwrap()).lines().nth(1).unwrap().unwrap();
        assert!(said.contains(warning), "{said}");
    }
}

#[test]
fn a_key_keeps_its_principal_through_changes() {
    let folder = tempfile::tempdir().unwrap();
    let keys = |words: &str| run(folder.path(), &format!("keys {words} --store keys.db")).unwrap();
    let listed = || serde_json::from_str::<Value>(&keys("list --json")).unwrap()[0].take();
    let (old, new) = (keys("create ada --scope a"), keys("rotate ada"));
    assert!(old != new && old[..17] == new[..17] && old.len() == new.len());
    keys("update ada --scope b,c --scope d");
    assert_eq!(listed()["scopes"], serde_json::json!(["b", "c", "d"]));
    keys("update ada --no-scopes");
    assert_eq!(listed()["scopes"], serde_json::json!([]));
    assert_eq!(listed()["principal"], format!("key:ada:{}", &old[..17]));
}

#[cfg(unix)]
#[test]
fn a_hangup_reloads_the_certificate_and_a_bad_one_is_reported() {
    use rustix::process::{Pid, Signal, kill_process};
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("tls.pem");
    let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    let good = made.cert.pem() + &made.signing_key.serialize_pem();
    std::fs::write(&file, &good).unwrap();
    let mut demo = mcpwire(folder.path(), "demo --http 0 --tls-cert tls.pem --tls-key tls.pem");
    let mut demo = Running(demo.stderr(Stdio::piped()).spawn().unwrap());
    let mut said = BufReader::new(demo.0.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(said.next().unwrap().starts_with("Serving https://"));
    for (text, line) in [("", "Kept the old certificate: tls.pem: no certificate"), (&good, "Reloaded the")] {
        std::fs::write(&file, text).unwrap();
        kill_process(Pid::from_child(&demo.0), Signal::HUP).unwrap();
        assert!(said.next().unwrap().starts_with(line), "{line}");
    }
}

#[test]
fn a_failure_of_tls_names_its_remedy() {
    let folder = tempfile::tempdir().unwrap();
    let make = |file: &str, is_ca| {
        let (mut params, key) = (
            rcgen::CertificateParams::new(["localhost".to_owned()]).unwrap(),
            rcgen::KeyPair::generate().unwrap(),
        );
        params.distinguished_name.push(rcgen::DnType::CommonName, file);
        params.is_ca = is_ca;
        let both = params.self_signed(&key).unwrap().pem() + &key.serialize_pem();
        std::fs::write(folder.path().join(file), both).unwrap();
    };
    make("leaf.pem", rcgen::IsCa::NoCa);
    make("ca.pem", rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained));
    for (served, trusted, scheme, remedy) in [
        ("leaf.pem", "ca.pem", "https", "set SSL_CERT_FILE to the issuer's"),
        ("ca.pem", "ca.pem", "https", "CA:FALSE"),
        ("leaf.pem", "missing.pem", "https", "missing.pem"),
        ("leaf.pem", "leaf.pem", "http", "must start with https"),
    ] {
        let mut demo =
            mcpwire(folder.path(), &format!("demo --http 0 --tls-cert {served} --tls-key {served}"));
        let mut demo = Running(demo.stderr(Stdio::piped()).spawn().unwrap());
        let mut said = BufReader::new(demo.0.stderr.take().unwrap()).lines();
        let serving = said.next().unwrap().unwrap();
        let port = serving.split(['/', ':']).nth(4).unwrap();
        let mut list = mcpwire(folder.path(), &format!("list --url {scheme}://localhost:{port}/mcp"));
        let output = list.env("SSL_CERT_FILE", trusted).env_remove("SSL_CERT_DIR").output().unwrap();
        let complaint = String::from_utf8(output.stderr).unwrap();
        assert!(complaint.contains(remedy) && !complaint.contains("is running"), "{complaint}");
    }
}

#[test]
fn processes_may_all_be_the_first_to_use_a_store() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    scope(|threads| {
        for number in 0..8 {
            threads.spawn(move || run(folder, &format!("keys create k{number} --store keys.db")).unwrap());
        }
    });
    let listed: Value =
        serde_json::from_str(&run(folder, "keys list --json --store keys.db").unwrap()).unwrap();
    assert_eq!(listed.as_array().unwrap().len(), 8);
}

#[test]
fn a_mistake_is_named() {
    let folder = tempfile::tempdir().unwrap();
    for (words, complaint) in [
        ("keys list", "--store PATH"),
        ("keys revoke nobody --store k.db", "no key named \"nobody\""),
        ("keys rotate nobody --store k.db", "no key named \"nobody\""),
        ("keys update a --store k.db", "--no-scopes"),
        ("keys create a/b --store k.db", "a key's name"),
        ("keys create a --store k.db --expires 2001-01-01", "expired already"),
        ("keys create a --store k.db --expires soon", "such as 12h"),
        ("keys create a --store k.db --rate-limit 10", "such as 10/s"),
        ("demo --auth keys --store k.db", "--http"),
        ("demo --http 0 --auth keys", "--store"),
        ("keys list --store postgres://ada:secret@localhost", "redis://HOST:PORT"),
        ("demo --http 0 --auth oauth", "--issuer"),
        ("demo --http 0 --auth keys,oauth --store k.db", "--issuer"),
        ("demo --http 0 --tls-cert none.pem --tls-key none.pem", "none.pem"),
    ] {
        let said = run(folder.path(), words).unwrap_err();
        assert!(said.contains(complaint), "{words}: {said}");
    }
}
