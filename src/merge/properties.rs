//! Laws of the merge, over seeded random documents.

use fastrand::Rng;
use serde_json::{Value, json};

use super::tests::Cloud;
use super::{Merged, Options, merge, restore, revert, scalar};
use crate::error::Place;
use crate::load::Node;

/// Each key always holds one shape, as in a real API.
fn document(rng: &mut Rng, depth: u8, written: bool) -> Value {
    let mut map = serde_json::Map::new();
    for key in [
        "a", "b", "tier", "etag", "tags", "plain", "set", "keyed", "nested",
    ] {
        if rng.bool() {
            continue;
        }
        let value = match key {
            _ if written && rng.u8(..8) == 0 => Value::Null,
            "tags" => json!({ rng.choice(["x", "y"]).unwrap(): scalar(rng) }),
            "plain" | "set" if depth > 0 && rng.bool() => (0..rng.u8(..4))
                .map(|_| document(rng, 0, written))
                .collect(),
            "plain" | "set" => (0..rng.u8(..4)).map(|_| scalar(rng)).collect(),
            "keyed" | "nested" if depth == 0 => continue,
            "nested" => document(rng, depth - 1, written),
            "keyed" => {
                let mut names = ["p", "q", "r", "s"];
                rng.shuffle(&mut names);
                let item = |name: &&str| {
                    let mut item = document(rng, depth - 1, written);
                    item["name"] = json!(name);
                    item
                };
                names[..names[0].as_bytes()[0] as usize % 3 + 1]
                    .iter()
                    .map(item)
                    .collect()
            }
            _ => scalar(rng),
        };
        map.insert(key.into(), value);
    }
    map.into()
}

fn scalar(rng: &mut Rng) -> Value {
    rng.choice([
        json!(0),
        json!(1),
        json!("1"),
        json!(""),
        json!("on"),
        json!("ON"),
        json!(false),
    ])
    .unwrap()
}

fn merged(live: &Value, written: &Value) -> Merged {
    merge(Some(live), written, &Options::default(), &Cloud, false).unwrap()
}

fn for_each_seed(law: impl Fn(&Value, &Value, &mut Rng) -> bool) {
    let seeds = std::env::var("CLOUDBARE_TEST_SEEDS").map_or(1000, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        let mut rng = Rng::with_seed(seed);
        let (live, written) = (document(&mut rng, 2, false), document(&mut rng, 2, true));
        assert!(
            law(&live, &written, &mut rng),
            "seed {seed}\nlive {live}\nwritten {written}"
        );
    }
}

#[test]
fn merging_twice_equals_merging_once() {
    for_each_seed(|live, written, _| {
        let once = merged(live, written).body;
        let twice = merged(&once, written);
        !twice.write && twice.body == once
    });
}

#[test]
fn a_created_resource_is_unchanged() {
    for_each_seed(|_, written, _| {
        let created = merge(None, written, &Options::default(), &Cloud, false)
            .unwrap()
            .body;
        !merged(&created, written).write
    });
}

#[test]
fn an_empty_diff_means_no_write_and_the_reverse() {
    for_each_seed(|live, written, _| {
        let merged = merged(live, written);
        merged.write == (merged.before != merged.after) && merged.body == merged.after
    });
}

#[test]
fn unmentioned_keys_and_keyed_items_survive() {
    fn survives(before: &Value, written: &Value, body: &Value) -> bool {
        let named = |list: &Value, item: &Value| {
            list.as_array()?
                .iter()
                .find(|it| it["name"] == item["name"])
                .cloned()
        };
        before.as_object().unwrap().iter().all(|(key, live)| {
            match (key.as_str(), written.get(key)) {
                (_, None) => body[key] == *live,
                (_, Some(Value::Null)) => true,
                ("nested" | "tags", Some(written)) => survives(live, written, &body[key]),
                ("keyed", Some(written)) => live.as_array().unwrap().iter().all(|item| {
                    let written = named(written, item).unwrap_or(json!({}));
                    named(&body[key], item).is_some_and(|sent| survives(item, &written, &sent))
                }),
                _ => true,
            }
        })
    }
    for_each_seed(|live, written, _| {
        survives(
            &super::writable(live, &Cloud),
            written,
            &merged(live, written).body,
        )
    });
}

#[test]
fn the_order_of_keyed_items_never_matters() {
    fn rearranged(value: &Value, arrange: &mut impl FnMut(&mut Vec<Value>)) -> Value {
        let mut value = value.clone();
        if let Some(Value::Array(items)) = value.get_mut("keyed") {
            *items = items.iter().map(|item| rearranged(item, arrange)).collect();
            arrange(items);
        }
        if let Some(nested) = value.get_mut("nested") {
            *nested = rearranged(nested, arrange);
        }
        value
    }
    let sorted = |merged: Merged| {
        (
            merged.write,
            rearranged(&merged.body, &mut |items| {
                items.sort_by_key(|item| item["name"].to_string())
            }),
        )
    };
    for_each_seed(|live, written, rng| {
        let mut shuffled = |value| rearranged(value, &mut |items| rng.shuffle(items));
        sorted(merged(&shuffled(live), &shuffled(written))) == sorted(merged(live, written))
    });
}

#[test]
fn a_reverted_or_restored_document_is_what_it_was() {
    /// Without what the merge takes for no difference.
    fn plain(key: &str, value: &Value) -> Value {
        match value {
            _ if key.is_empty() && scalar::is_empty(value) => Value::Null,
            Value::Object(fields) => (fields.iter())
                .filter(|(_, field)| key == "tags" || !scalar::is_empty(field))
                .map(|(key, field)| (key, plain(key, field)))
                .collect(),
            Value::Array(items) => {
                let mut items = Vec::from_iter(items.iter().map(|item| plain("", item)));
                items.iter_mut().for_each(Value::sort_all_objects);
                if key != "plain" {
                    items.sort_by_key(Value::to_string);
                }
                items.into()
            }
            _ if key == "tier" => value.to_string().replace('"', "").to_lowercase().into(),
            _ => value.to_string().replace('"', "").into(),
        }
    }
    for_each_seed(|live, written, _| {
        let (there, options) = (merged(live, written), &Options::default());
        let ways_back = [
            revert(&there, options, &Cloud),
            restore(&there.before, &there.after, options, &Cloud),
        ];
        ways_back.into_iter().all(|mut keys| {
            let definition = keys
                .as_object_mut()
                .unwrap()
                .shift_remove("definition")
                .unwrap();
            let options = Node::from_json(keys, &Place::whole("")).parse().unwrap();
            let back = merge(Some(&there.body), &definition, &options, &Cloud, false).unwrap();
            let [was, is] = [&there.before, &back.body].map(|side| plain("", side));
            assert_eq!(
                was, is,
                "by {definition} with {:?} from {}",
                options.lists, there.body
            );
            was == is
        })
    });
}
