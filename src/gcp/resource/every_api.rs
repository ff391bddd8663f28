//! Plans a create, an update and a delete for every resource in Google's discovery documents, and has
//! `tests/discovery.py` judge the requests.

use std::io::{Seek, Write as _};
use std::process::Command;
use std::sync::Arc;

use serde_json::{Value, json};

use super::{Live, Spec, Write, plan};
use crate::engine::Document;
use crate::error::{Place, Result};
use crate::gcp::Link;
use crate::gcp::discovery::Api;
use crate::gcp::recipe::Recipe;
use crate::load::{Node, State};
use crate::merge::Options;

/// The first request of the plan; null when there is nothing to send.
fn request(
    api: &Arc<Api>,
    case: &Value,
    state: State,
    definition: &str,
    live: Option<&Value>,
) -> Result<Value> {
    let link = Link::parse(case["url"].as_str().unwrap())?;
    let recipe = Recipe::new(Some(api.clone()), &link, Some("parent"))?;
    let spec = Spec {
        link,
        project: None,
        state,
        definition: Some(case[definition].clone()),
        options: Options::default(),
        vocabulary: None,
    };
    let node = Node::from_json(json!({}), &Place::whole("case"));
    let live = Live::Resource {
        recipe: recipe.into(),
        resource: live.cloned(),
        projects: Default::default(),
        lacks: None,
    };
    let (_, steps) = plan::plan(
        &Document::first_round(spec, node, state, Options::default()),
        &live,
    )?;
    Ok(match steps.first() {
        Some((_, Write::Change(call))) => {
            json!({"method": call.method.as_str(), "url": call.link.to_string(), "body": call.body})
        }
        _ => Value::Null,
    })
}

#[test]
fn requests_are_derived_for_nine_in_ten_user_named_resources_and_the_rest_refused() {
    let (Ok(python), Ok(folder)) = (
        std::env::var("CLOUDBARE_TEST_PYTHON"),
        std::env::var("CLOUDBARE_TEST_DISCOVERY"),
    ) else {
        writeln!(
            std::io::stderr(),
            "skipped gcp::resource::every_api: it needs the tools of tests/run"
        )
        .unwrap();
        return;
    };
    let script = |verb: &str, input: std::fs::File| {
        let mut command = Command::new(&python);
        command.env_clear().args([
            concat!(env!("CARGO_MANIFEST_DIR"), "/tests/discovery.py"),
            &folder,
            verb,
        ]);
        let output = command.stdin(input).output().unwrap();
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap()
    };
    let cases = script("cases", tempfile::tempfile().unwrap());
    let mut cases: Vec<Value> = cases
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    let mut answers = tempfile::tempfile().unwrap();
    for cases in cases.chunk_by_mut(|a, b| a["document"] == b["document"]) {
        let bytes = std::fs::read(format!(
            "{folder}/{}",
            cases[0]["document"].as_str().unwrap()
        ))
        .unwrap();
        let api = Arc::new(Api::parse(&bytes).unwrap());
        for case in cases {
            let live = case["live"].clone();
            for (step, state, definition, live) in [
                ("create", State::Present, "before", None),
                ("update", State::Present, "after", Some(&live)),
                ("delete", State::Absent, "after", Some(&live)),
            ] {
                case[step] = request(&api, case, state, definition, live).unwrap_or_else(
                    |error| json!({"refusal": error.message(), "hint": error.0.hint}),
                );
            }
            answers.write_all(format!("{case}\n").as_bytes()).unwrap();
        }
    }
    answers.rewind().unwrap();
    let verdict: Value = serde_json::from_str(&script("judge", answers)).unwrap();
    println!("refused: {:#}\n{:#}", verdict["refused"], verdict["tally"]);
    assert!(verdict["faults"] == json!([]), "{:#}", verdict["faults"]);
    let [work, all] =
        ["work", "all"].map(|count| verdict["tally"]["user"][count].as_u64().unwrap());
    assert!(all > 1000 && work * 10 >= all * 9, "{work} of {all}");
}
