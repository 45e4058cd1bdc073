//! What tools return, and what each revision makes of it.

use mcpwire::model::{Resource, ResourceContents, Tool};
use mcpwire::prelude::*;
use mcpwire::{RpcError, ToolDef, ToolOutput};
use mcpwire_tests::messages::*;
use mcpwire_tests::peer::Peer;
use serde_json::{Value, json};

#[derive(serde::Serialize, schemars::JsonSchema)]
struct Rating {
    #[schemars(range(max = 5))]
    stars: u8,
}

#[tokio::test]
async fn plain_values_are_one_text() {
    assert_eq!(text(&returned(MODERN, || "a\n\"b\"").await), "a\n\"b\"");
    assert_eq!(text(&returned(MODERN, || u128::MAX).await), u128::MAX.to_string());
    assert_eq!(text(&returned(MODERN, || 0.25).await), "0.25");
    assert_eq!(text(&returned(MODERN, || true).await), "true");
    assert_eq!(returned(MODERN, || ()).await["result"]["content"], json!([]));
}

#[tokio::test]
async fn a_revision_gets_text_for_the_content_that_it_lacks() {
    let blocks = || {
        let embedded = Content::embed(ResourceContents::blob("a://b", [0xFF]));
        let link = Content::link(Resource::new("a://c", "c"));
        vec![Content::image([1, 2, 3], "image/png"), embedded, Content::audio([4], "audio/wav"), link]
    };
    for (revision, audio, link) in [
        (LEGACY[0], "text", "text"),
        (LEGACY[1], "audio", "text"),
        (LEGACY[2], "audio", "resource_link"),
        (LEGACY[3], "audio", "resource_link"),
        (MODERN, "audio", "resource_link"),
    ] {
        let result = &returned(revision, blocks).await["result"];
        let content = &result["content"];
        assert_eq!(content[0], json!({"type": "image", "mimeType": "image/png", "data": "AQID"}));
        assert_eq!(content[1], json!({"type": "resource", "resource": {"uri": "a://b", "blob": "/w=="}}));
        assert_eq!([&content[2]["type"], &content[3]["type"]], [audio, link], "{revision}");
        assert_eq!(result.get("resultType").is_some(), revision == MODERN);
    }
}

#[tokio::test]
async fn an_embedded_resource_has_exactly_one_of_text_and_blob() {
    let blocks = || {
        let both = ResourceContents { text: Some("t".into()), ..ResourceContents::blob("a://b", [0xFF]) };
        let neither = ResourceContents { uri: "a://c".into(), ..ResourceContents::default() };
        vec![Content::embed(both), Content::embed(neither)]
    };
    let content = &returned(MODERN, blocks).await["result"]["content"];
    assert_eq!(content[0]["resource"], json!({"uri": "a://b", "blob": "/w=="}));
    assert_eq!(content[1]["resource"], json!({"uri": "a://c", "text": ""}));
}

#[tokio::test]
async fn structured_content_matches_the_schema_that_its_revision_was_shown() {
    for revision in [LEGACY[2], LEGACY[3], MODERN] {
        let list = if revision == MODERN { json!([1, 2]) } else { json!({"result": [1, 2]}) };
        for (server, expected, as_text) in [
            (returning(|| Structured(Rating { stars: 4 })), json!({"stars": 4}), r#"{"stars":4}"#),
            (returning(|| Structured(vec![1, 2])), list, "[1,2]"),
        ] {
            let mut peer = Peer::under(revision, server).await;
            let schema = peer.ask("tools/list", json!({})).await["result"]["tools"][0]["outputSchema"].take();
            let reply = peer.call("give", "{}").await;
            assert_eq!((&reply["result"]["structuredContent"], text(&reply)), (&expected, as_text));
            assert!(jsonschema::is_valid(&schema, &expected) && !jsonschema::is_valid(&schema, &json!({})));
        }
    }
    assert_eq!(returned(MODERN, || json!(7)).await["result"]["structuredContent"], 7);
}

#[tokio::test]
async fn a_result_that_breaks_its_schema_is_a_tool_error() {
    assert!(tool_error(&returned(MODERN, || Structured(Rating { stars: 6 })).await).contains("stars"));
    assert!(tool_error(&returned(MODERN, || Structured(f64::NAN)).await).contains("output schema"));
}

#[tokio::test]
async fn an_error_reaches_the_model_unless_it_is_a_protocol_error() {
    for revision in ERAS {
        assert!(tool_error(&returned(revision, || "x".parse::<u8>()).await).contains("invalid digit"));
        assert_eq!(tool_error(&returned(revision, || CallToolResult::error("no")).await), "no");
        let refused = || Err::<(), Error>(RpcError::invalid_params("not so").into());
        assert_error(&returned(revision, refused).await, -32602, "not so");
    }
}

#[tokio::test]
async fn line_separators_leave_escaped() {
    const SEPARATED: &str = "\u{2028}€\u{2029}";
    for server in [returning(|| SEPARATED), returning(|| json!({SEPARATED: SEPARATED}))] {
        let mut peer = Peer::new(server);
        peer.send(call(1, "give", json!({}))).await;
        let line = peer.line().await.unwrap();
        assert!(line.contains(r"\u2028€\u2029") && !line.contains(['\u{2028}', '\u{2029}']), "{line}");
    }
}

#[test]
fn truncation_counts_characters_and_says_so() {
    assert_eq!(mcpwire::truncate("ééé", 3), "ééé");
    assert!(mcpwire::truncate("éééé", 3).starts_with("ééé\n[Cut short: this is the first 3 of 4 characters"));
}

fn returning<T: ToolOutput + 'static>(output: fn() -> T) -> Server {
    let listing = Tool::new("give", json!({"type": "object"}));
    Server::new("s", "1").tool(ToolDef::new(listing, move |_, _: Value| async move { output() }))
}

async fn returned<T: ToolOutput + 'static>(revision: &str, output: fn() -> T) -> Value {
    Peer::under(revision, returning(output)).await.call("give", "{}").await
}
