//! `-o markdown`, as a real Markdown parser reads it.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use serde_json::json;

use super::{GROUP, network, rig, security_group};

const HOSTILE: &str = "@octocat `a` ``` | \\| <img src=x> </details> **b** [c](https://a.example) #1 :tada: $x$\n```\n# d";

/// The text that a renderer may link, format or take for a mention, and the cells of each row of the table.
fn parse(markdown: &str) -> (String, Vec<Vec<String>>) {
    let (mut prose, mut rows, mut in_block) = (String::new(), Vec::<Vec<String>>::new(), false);
    let mut in_cell = false;
    for event in Parser::new_ext(markdown, Options::all()) {
        match &event {
            Event::Start(Tag::CodeBlock(_)) => in_block = true,
            Event::End(TagEnd::CodeBlock) => in_block = false,
            Event::Start(Tag::TableRow | Tag::TableHead) => rows.push(Vec::new()),
            Event::Start(Tag::TableCell) => {
                rows.last_mut().unwrap().push(String::new());
                in_cell = true;
            }
            Event::End(TagEnd::TableCell) => in_cell = false,
            Event::Start(Tag::Link { .. } | Tag::Image { .. }) => panic!("{event:?}"),
            Event::Text(text) if !in_block => prose += text,
            Event::Html(html) | Event::InlineHtml(html) => {
                let code = regex_lite::Regex::new("<code>[^<>]*</code>").unwrap();
                prose += &code.replace_all(html, "");
            }
            _ => {}
        }
        if let (Event::Text(text) | Event::Code(text), true) = (&event, in_cell) {
            *rows.last_mut().unwrap().last_mut().unwrap() += text;
        }
    }
    (prose, rows)
}

#[test]
fn the_riskiest_changes_come_first_and_each_diff_is_folded() {
    let rig = rig();
    let address = |location| {
        format!(
            "- {{group: shop, path: /providers/Microsoft.Network/publicIPAddresses/web, replace: true, definition: {{location: {location}}}}}\n"
        )
    };
    rig.apply(&format!(
        "{GROUP}{}{}",
        address("westeurope"),
        network(&[], "")
    ))
    .exits(0);
    let files = format!(
        "- {{kind: gcp.resource, api: pubsub, path: topics/orders, definition: {{}}}}\n{GROUP}{}{}{}",
        security_group("{ports: 22, cidr_ip: 0.0.0.0/0}", ""),
        address("northeurope"),
        network(&[], "state: absent,")
    );
    let markdown = rig
        .run_on(&files, &["check", "-o", "markdown"])
        .exits(1)
        .stdout;
    let (_, rows) = parse(&markdown);
    let column = |index: usize| Vec::from_iter(rows[1..].iter().map(|row| row[index].as_str()));
    assert_eq!(column(0), ["delete", "replace", "create", "create"]);
    assert!(
        column(3)[2].starts_with("opens to the internet: tcp:22"),
        "{markdown}"
    );
    assert_eq!(markdown.matches("<details>").count(), 4);
    assert!(
        markdown
            .starts_with("### Changes found: 2 to create, 1 to replace, 1 to delete, 1 unchanged.")
    );

    let refused = rig
        .run_on(&files, &["check", "-o", "markdown", "--forbid", "delete"])
        .exits(2)
        .stdout;
    assert!(
        refused.contains("it would be deleted") && refused.matches("<details>").count() == 4,
        "{refused}"
    );
    assert!(
        rig.run_on("- {kind: nonsense}", &["check", "-o", "markdown"])
            .exits(2)
            .stdout
            .contains("unknown kind")
    );
}

#[test]
fn text_from_a_file_or_a_cloud_stays_text() {
    let rig = rig();
    let name = HOSTILE.replace('\n', " ");
    let files = json!([
        {"kind": "aws.resource", "type": "AWS::SSM::Parameter", "definition": {"Name": name, "Type": "String", "Value": HOSTILE}},
        {"group": "shop", "path": "", "lists": {HOSTILE: {"purge": true}}, "definition": {"location": "westeurope", "tags": {"a": HOSTILE}}},
        {"kind": "gcp.resource", "api": "pubsub", "path": "topics/orders", "definition": {}},
    ]);
    let refusal = json!({"cloud": "gcp", "matching": "topics", "status": 403, "message": HOSTILE, "times": 99});
    rig.sandbox().set_conditions(json!({"fail": [refusal]}));
    let markdown = rig
        .run_on(&files.to_string(), &["check", "-o", "markdown"])
        .exits(2)
        .stdout;
    assert!(markdown.matches("@octocat").count() >= 6, "{markdown}");
    let (prose, rows) = parse(&markdown);
    assert!(
        !prose.contains(['@', '`', '#', '$', '*']) && !prose.contains("<img"),
        "{prose}"
    );
    assert_eq!(
        prose.matches("</details>").count(),
        prose.matches("<details>").count()
    );
    let title = format!("AWS::SSM::Parameter/{name}");
    assert!(
        rows.iter()
            .any(|row| row[1].replace('\u{200b}', "") == title && row[2] == "aws.resource"),
        "{rows:?}"
    );
}

#[test]
fn a_long_plan_fits_a_comment_and_says_what_was_cut() {
    let rig = rig();
    let files = format!(
        "- {{kind: gcp.firewall, name: 'rule-{{{{ item }}}}', loop: '{{{{ range(400) | list }}}}', allowed: 'tcp:80', source_ranges: 10.0.0.0/8}}\n\
         - {{group: shop, path: '', definition: {{location: westeurope}}}}\n{}",
        security_group(
            "{ports: '{{ range(1000, 1400) | list }}', cidr_ip: 0.0.0.0/0}",
            ""
        )
    );
    let markdown = rig
        .run_on(&files, &["check", "-o", "markdown"])
        .exits(1)
        .stdout;
    assert!(
        (40_000..65_000).contains(&markdown.len()),
        "{}",
        markdown.len()
    );
    let (prose, rows) = parse(&markdown);
    assert_eq!(rows[1][2], "aws.security_group");
    assert!(
        prose.contains(&format!("{} more rows", 403 - rows.len())),
        "{prose}"
    );
    assert!(prose.contains("more diffs") && prose.contains("more lines"));
}

#[test]
fn it_goes_with_nothing_that_reveals_a_secret() {
    let rig = rig();
    rig.assert_stops(
        GROUP,
        &["apply", "-o", "markdown", "--show-secrets"],
        "made to be published",
    );
    rig.assert_stops(
        GROUP,
        &["apply", "-o", "markdown", "--query", "changed"],
        "made to be published",
    );
    rig.assert_stops(GROUP, &["render", "-o", "markdown"], "is for `check`");
}
