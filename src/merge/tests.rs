use serde_json::{Map, Value, json};

use super::*;
use crate::error::Place;
use crate::load::Node;

/// A small cloud with one quirk of each sort.
pub struct Cloud;

impl Dialect for Cloud {
    fn access(&self, path: &Path) -> Access {
        match path.field() {
            "etag" | "paused" => Access::ReadOnly,
            "createMode" => Access::WriteOnly,
            "password" => Access::Secret,
            _ => Access::ReadWrite,
        }
    }

    fn same(&self, path: &Path, live: &Value, written: &Value) -> bool {
        path.field() == "tier" && live.to_string().eq_ignore_ascii_case(&written.to_string())
    }

    fn empty_matters(&self, path: &Path) -> bool {
        path.matches("identities.*")
    }

    fn free_form(&self, path: &Path) -> bool {
        path.field() == "tags"
    }

    fn ordered(&self, path: &Path) -> bool {
        path.field() != "set"
    }

    fn service_owned(&self, _: &Path, item: &Value) -> bool {
        item.get("builtin").is_some()
    }

    fn is_mask(&self, _: &Path, value: &Value) -> bool {
        value == "***"
    }

    fn is_atomic(&self, path: &Path, _: &Value) -> bool {
        path.field() == "policy"
    }

    fn is_displaced(
        &self,
        path: &Path,
        _: &Map<String, Value>,
        written: &Map<String, Value>,
    ) -> bool {
        path.field() == "allow" && written.contains_key("block")
    }

    fn invents_keys(&self, path: &Path) -> bool {
        path.field() == "invented"
    }

    fn grants_access(&self, path: &Path) -> bool {
        path.field() == "guests"
    }
}

fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(&format!("{{{text}}}")).unwrap()
}

fn attempt(live: &str, written: &str, options: &str) -> Result<Merged, MergeError> {
    let options = Node::from_json(yaml(options), &Place::whole("options"))
        .parse()
        .unwrap();
    merge(Some(&yaml(live)), &yaml(written), &options, &Cloud, false)
}

/// Rows of name, live, written, options, and the body sent ("" for no write).
#[rustfmt::skip]
const CASES: &[[&str; 5]] = &[
    ["an absent item goes, and others stay", "l: [{name: a, v: 1}, {name: b}]", "l: []", "lists: {l: {absent: [{name: A}, {name: a}]}}", "l: [{name: b}]"],
    ["an absent value goes from a list without a key", "l: [a, b]", "l: [c]", "lists: {l: {absent: [a]}}", "l: [b, c]"],
    ["a field that is never compared marks no item as absent", "l: [{name: a}]", "l: []", "lists: {l: {absent: [{etag: x}]}}", ""],
    ["a blank name does not make a list whole", "l: [{name: a}, {name: ''}, {name: b}]", "l: [{name: a, v: 1}]", "", "l: [{name: a, v: 1}, {name: ''}, {name: b}]"],
    ["nor does a missing one", "l: [{v: 1}, {name: b}]", "l: [{name: a}]", "", "l: [{v: 1}, {name: b}, {name: a}]"],
    ["an alike key adds no second item", "l: [{name: West Europe, v: 1}]", "l: [{name: westeurope}]", "", "l: [{name: westeurope, v: 1}]"],
    ["a name with other marks is another item", "l: [{name: web-1}]", "l: [{name: web1}]", "", "l: [{name: web-1}, {name: web1}]"],
    ["so is a tag in another case", "l: [{Key: Team}]", "l: [{Key: team}]", "", "l: [{Key: Team}, {Key: team}]"],
    ["one value inherits nothing", "policy: {a: 1, b: 2}", "policy: {a: 1}", "", "policy: {a: 1}"],
    ["a choice has one branch", "m: {allow: {a: 1}, b: 1}", "m: {block: {a: 1}}", "", "m: {b: 1, block: {a: 1}}"],
    ["keys that the cloud invents need not be written", "invented: [{id: x, v: 1}, {id: y, v: 2}]", "invented: [{v: 1}, {v: 2}]", "", ""],
    ["unmentioned keys stay", "a: 1, m: {b: 2, c: 3}", "m: {b: 5}", "", "a: 1, m: {b: 5, c: 3}"],
    ["extra live fields are no drift", "a: 1, status: up", "a: 1", "", ""],
    ["null removes", "a: 1, b: 2", "a: null", "", "b: 2"],
    ["null against nothing", "m: {k: null}, l: []", "a: null, m: null, l: null", "", ""],
    ["empty equals absent", "a: 1", "s: '', l: [], m: {k: []}", "", ""],
    ["false against absent", "a: 1", "b: false", "", "a: 1, b: false"],
    ["falsy values against others", "a: true, b: 1, c: x", "a: false, b: 0, c: ''", "", "a: false, b: 0, c: ''"],
    ["quoting", "a: 10, b: '7', c: 'True', d: 1.0", "a: '10', b: 7, c: true, d: 1", "", ""],
    ["a version is text", "v: '1.10'", "v: 1.1", "", "v: '1.1'"],
    ["the live spelling is kept", "tier: Basic, a: 1", "tier: basic, a: '2'", "", "tier: Basic, a: 2"],
    ["tags are exact", "tags: {tier: Basic}", "tags: {tier: basic}", "", "tags: {tier: basic}"],
    ["tags are never read-only", "tags: {etag: a}", "tags: {e: ''}", "", "tags: {etag: a, e: ''}"],
    ["a meaningful {}", "a: 1", "identities: {me: {}}", "", "a: 1, identities: {me: {}}"],
    ["a meaningful {} is removed", "identities: {me: {}}", "identities: null", "", "identities: null"],
    ["read-only fields", "etag: a, b: 1", "etag: z, b: 2", "", "b: 2"],
    ["keyed in any order", "l: [{name: a, v: 1}, {name: b, v: 2}]", "l: [{name: b}, {name: a}]", "", ""],
    ["keyed merges inside", "l: [{name: a}, {name: b, v: 2, w: 3}]", "l: [{name: b, v: 9}, {name: c}]", "", "l: [{name: a}, {name: b, v: 9, w: 3}, {name: c}]"],
    ["by id when no name is written", "l: [{name: a, id: i}, {name: b, id: j}]", "l: [{id: j, v: 1}]", "", "l: [{name: a, id: i}, {name: b, id: j, v: 1}]"],
    ["one nameless against one", "l: [{name: a, v: 1}]", "l: [{v: 2}]", "", "l: [{name: a, v: 2}]"],
    ["live duplicates", "l: [{name: a, v: 1}, {name: a, v: 2}]", "l: [{name: a, v: 2}, {name: a, v: 1}]", "", ""],
    ["purge", "l: [{name: a}, {name: b}]", "l: [{name: b}]", "lists: {l: {purge: true}}", "l: [{name: b}]"],
    ["purge all", "l: [{name: a}]", "l: []", "lists: {l: {purge: true}}", "l: []"],
    ["own key", "l: [{ip: x, act: deny}]", "l: [{ip: z}]", "lists: {l: {key: ip}}", "l: [{ip: x, act: deny}, {ip: z}]"],
    ["compound key", "l: [{a: 1, b: 1}, {a: 1, b: 2}]", "l: [{a: 1, b: 2, v: 1}]", "lists: {l: {key: [a, b]}}", "l: [{a: 1, b: 1}, {a: 1, b: 2, v: 1}]"],
    ["ordered keyed", "l: [{name: a}, {name: b}]", "l: [{name: b}, {name: a}]", "lists: {l: {ordered: true}}", "l: [{name: b}, {name: a}]"],
    ["a whole list", "l: [a, b]", "l: [b]", "", "l: [b]"],
    ["a whole list is emptied", "l: [a]", "l: []", "", "l: []"],
    ["order matters", "l: [a, b]", "l: [b, a]", "", "l: [b, a]"],
    ["inserted in front", "l: [a, b]", "l: [c, a, b]", "", "l: [c, a, b]"],
    ["a set", "set: [a, b]", "set: [b, a]", "", ""],
    ["overlapping matches", "set: [{a: 1, b: 2}, {a: 1, b: 3}]", "set: [{a: 1}, {a: 1, b: 2}]", "", ""],
    ["adding to a whole list", "l: [a, b]", "l: [c, a]", "lists: {l: {purge: false}}", "l: [a, b, c]"],
    ["edited in place", "l: [{ip: x, act: allow}]", "l: [{ip: z}]", "", "l: [{ip: z, act: allow}]"],
    ["another sort inherits nothing", "l: [{ip: x, act: allow}]", "l: [{net: z}]", "", "l: [{net: z}]"],
    ["service items are no drift", "l: [{ip: x}, {builtin: 1}]", "l: [{ip: x}]", "lists: {l: {purge: true}}", ""],
    ["service items are not sent", "l: [{builtin: 1, ip: any}]", "l: [{ip: x}]", "", "l: [{ip: x}]"],
    ["ignore", "l: [{name: a, count: 7}]", "l: [{name: a, count: 1}, {name: b, count: 1}]", "ignore: ['l[*].count']", "l: [{name: a, count: 7}, {name: b, count: 1}]"],
    ["ignore a dotted key", "tags: {a.b: x}", "tags: {a.b: z, c: z}", "ignore: [tags.a.b, tags.c]", ""],
    ["write-only causes no write", "a: 1", "createMode: new, m: {password: p}, k: v", "write_only: [k]", ""],
    ["write-only rides along", "a: 1", "a: 2, createMode: new, m: {password: p}", "", "a: 2, createMode: new, m: {password: p}"],
    ["a returned secret is compared", "password: old", "password: new", "", "password: new"],
    ["a declared secret", "a: 1", "data: x", "secret: [data]", ""],
    ["a value replaces its mask", "a: 1, k: '***'", "a: 2, k: v", "", "a: 2, k: v"],
    ["a pasted mask", "k: '***'", "k: '***'", "", ""],
    ["a blanked secret is not sent back", "a: 1, password: ''", "a: 2", "", "a: 2"],
    ["omit", "a: 1, b: 2, k: '***'", "a: 2", "omit: [b, k]", "a: 2"],
    ["bare compares as usual", "a: 1, b: 2", "a: 1", "merge: false", ""],
    ["bare sends the definition", "a: 1, b: 2, l: [{name: x}, {name: z, v: 1}]", "a: 2, l: [{name: z}]", "merge: false", "a: 2, l: [{name: z}]"],
];

#[test]
fn each_case_sends_the_expected_body() {
    for [name, live, written, options, expected] in CASES {
        let merged =
            attempt(live, written, options).unwrap_or_else(|error| panic!("{name}: {error:?}"));
        assert_eq!(merged.write, !expected.is_empty(), "{name}: {merged:?}");
        if merged.write {
            let mut expected = yaml(expected);
            expected
                .as_object_mut()
                .unwrap()
                .retain(|_, value| !value.is_null());
            assert_eq!(merged.body, expected, "{name}");
        } else {
            assert_eq!(merged.before, merged.after, "{name}");
        }
    }
}

#[test]
fn an_ambiguous_definition_is_refused_at_its_path() {
    let two = "l: [{name: a}, {name: b}]";
    for (live, written, path, says) in [
        (two, "l: [{name: a}, {v: 1}]", "l.1", "has no `name`"),
        (two, "l: []", "l", "purge: true"),
        (
            two,
            "l: [{name: a}, {name: a, v: 1}]",
            "l.a",
            "two items with name \"a\"",
        ),
        ("a: 1, m: {k: '***'}", "a: 2", "", "would erase m.k"),
        ("a: 1", "k: '***'", "k", "holds the mask"),
    ] {
        let error = attempt(live, written, "").unwrap_err();
        assert_eq!(error.path.to_string(), path);
        assert!(
            format!("{} {}", error.message, error.hint).contains(says),
            "{error:?}"
        );
    }
}

#[test]
fn a_create_sends_the_definition_without_nulls_and_read_only_fields() {
    let options = Options {
        ignore: vec!["count".into()],
        ..Options::default()
    };
    let definition = yaml("etag: x, a: null, m: {}, count: 1, password: p");
    let merged = merge(None, &definition, &options, &Cloud, false).unwrap();
    assert_eq!(
        (merged.before, merged.body),
        (Value::Null, json!({"m": {}, "count": 1, "password": "p"}))
    );
}

#[test]
fn an_unknown_value_always_differs_and_its_placeholder_is_only_text() {
    let merged = |live: &str, written: &str, unknown: &[&[&str]]| {
        let steps = |path: &&[&str]| path.iter().map(ToString::to_string).collect();
        let options = Options {
            unknown: crate::load::UnknownPaths(unknown.iter().map(steps).collect()),
            ..Options::default()
        };
        merge(Some(&yaml(live)), &yaml(written), &options, &Cloud, false).unwrap()
    };
    let same = "a: (known after apply)";
    assert!(merged(same, same, &[&["a"]]).write);
    assert!(!merged(same, same, &[]).write);
    let two = "{id: (known after apply)}, {id: (known after apply)}";
    let keyed = merged(
        "l: [{id: a}]",
        &format!("l: [{two}]"),
        &[&["l", "0", "id"], &["l", "1", "id"]],
    );
    assert_eq!(keyed.body, yaml(&format!("l: [{{id: a}}, {two}]")));
}

#[test]
fn changed_fields_stop_at_lists() {
    let merged = attempt(
        "m: {a: 1, b: 1}, l: [{name: x, v: 1}]",
        "m: {a: null}, l: [{name: x, v: 2, w: 3}]",
        "",
    )
    .unwrap();
    assert_eq!(Path::join(&merged.changes), "m.a, l.x.v, l.x.w");
    assert_eq!(Path::join(&merged.changed_fields()), "m.a, l");
}

#[test]
fn notes_name_what_was_not_compared_and_options_without_effect() {
    let merged = attempt("a: 1", "password: p", "lists: {subnet: {purge: true}}").unwrap();
    assert_eq!(
        merged.notes,
        ["write-only, not compared (--force-update sends it): password"]
    );
    assert!(merged.warnings[0].contains("`lists` names subnet"));
}

#[test]
fn deeply_nested_lists_do_not_multiply_the_work() {
    let nest = |leaf: u8| (0..40).fold(json!({"v": leaf}), |inner, _| json!({"l": [inner]}));
    let merged = merge(Some(&nest(1)), &nest(2), &Options::default(), &Cloud, false).unwrap();
    assert_eq!((merged.changes.len(), merged.body), (1, nest(2)));
}

#[test]
fn access_that_stays_and_a_read_only_value_that_differs_are_warned_of() {
    let warnings = |live, written| attempt(live, written, "").unwrap().warnings.concat();
    assert!(
        warnings("guests: [{name: a}, {name: b}]", "guests: [{name: a}]")
            .contains("keeps 1 live item")
    );
    assert!(warnings("a: 1", "paused: true").contains("paused is read-only"));
    assert_eq!(
        warnings(
            "guests: [{name: a}], paused: true, etag: a",
            "guests: [{name: a}], paused: true, etag: b"
        ),
        ""
    );
}

#[test]
fn what_is_only_alike_is_spared_where_it_cannot_change_in_place() {
    let spared = |written| {
        let (live, written) = (
            yaml("fixed: {a: MANAGED, l: [x, y]}, b: One"),
            yaml(written),
        );
        let is_fixed = |path: &&Path| path.keys().next() == Some("fixed");
        let merged = sparing(
            &Options::default(),
            |options| merge(Some(&live), &written, options, &Cloud, false),
            |merged| merged.changes.iter().filter(is_fixed).cloned().collect(),
        );
        merged
            .map(|it| (Path::join(&it.changes), it.warnings.len()))
            .unwrap()
    };
    assert_eq!(
        spared("fixed: {a: managed, l: [Y, x]}, b: one"),
        ("b".into(), 1)
    );
    assert_eq!(
        spared("fixed: {a: managed, c: 1}"),
        ("fixed.a, fixed.c".into(), 0)
    );
}

#[test]
fn one_value_is_reverted_whole() {
    let merged = attempt("policy: {a: 1, b: 2}", "policy: {a: 1, c: 3}", "").unwrap();
    let back = revert(&merged, &Options::default(), &Cloud);
    assert_eq!(back["definition"], yaml("policy: {a: 1, b: 2}"));
}
