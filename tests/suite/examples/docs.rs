//! The examples in the README and `docs/`.
//!
//! A `yaml` block is a definition file, unless its first line is a comment that names a file: then it is saved for
//! the page's `console` blocks, whose commands run in order against one sandbox and must print the lines shown.

use std::path::Path;

use super::{applies_twice, definitions, files_in};
use crate::support::{Outcome, Rig};

/// Each page's name and text.
fn pages() -> Vec<(String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let paths = files_in(&root.join("docs"))
        .into_iter()
        .chain([root.join("README.md")]);
    paths
        .map(|path| {
            (
                path.display().to_string(),
                std::fs::read_to_string(path).unwrap(),
            )
        })
        .collect()
}

/// Each block's language and text.
fn blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("\n```")
        .skip(1)
        .step_by(2)
        .filter_map(|block| block.split_once('\n'))
}

fn file_name(block: &str) -> Option<&str> {
    block
        .lines()
        .next()?
        .strip_prefix("# ")
        .filter(|name| name.ends_with(".yaml") && !name.contains(' '))
}

#[test]
fn every_definition_in_the_docs_applies_twice() {
    for (name, page) in pages() {
        for (_, block) in blocks(&page)
            .filter(|(language, block)| *language == "yaml" && file_name(block).is_none())
        {
            applies_twice(&format!("{name}:\n{block}"), block);
        }
    }
}

#[test]
fn every_command_in_the_docs_prints_what_they_show() {
    let mut commands = 0;
    for (name, page) in pages()
        .into_iter()
        .filter(|(_, page)| page.contains("```console"))
    {
        let rig = Rig::with_sandbox();
        std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_cloudbare"), rig.bin().join("cloudbare"))
            .unwrap();
        std::os::unix::fs::symlink(definitions(), rig.path("definitions")).unwrap();
        for (language, block) in blocks(&page) {
            if let Some(file) = file_name(block) {
                rig.write(file, format!("{block}\n"));
            }
            for example in format!("\n{block}")
                .split("\n$ ")
                .skip(1)
                .filter(|_| language == "console")
            {
                let (command, shown) = example.split_once('\n').unwrap_or((example, ""));
                let outcome =
                    Outcome::from(rig.program("sh").args(["-c", command]).output().unwrap());
                assert!(
                    outcome.code < 2 || shown.contains("error"),
                    "{name}: {command}: {outcome}"
                );
                for part in shown.lines().flat_map(|line| line.split('…')) {
                    assert!(
                        outcome.mentions(part),
                        "{name}: {command}: expected {part:?} in {outcome}"
                    );
                }
                commands += 1;
            }
        }
    }
    assert!(commands > 0);
}

#[test]
fn every_link_between_pages_leads_somewhere() {
    for (name, page) in pages() {
        let targets = page
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split([')', '#']).next());
        for target in targets.filter(|target| !target.is_empty() && !target.contains("://")) {
            assert!(
                Path::new(&name).with_file_name(target).exists(),
                "{name}: {target}"
            );
        }
    }
}
