//! `geekq.azbare.resource`, whose options `azure.resource` shares.

use serde_json::{Map, Value};

use super::{AZURE, Live, Module, Translation};
use crate::ansible::options::{Options, Spec, Takes};
use crate::error::Result;

pub(super) struct Resource;

const OPTIONS: &[Spec] = &[
    (&["group"], Takes::Required),
    (&["path"], Takes::Required),
    (&["api_version"], Takes::Any),
    (
        &["state"],
        Takes::OneOf(&["present", "absent", "check", "special-post"]),
    ),
    (&["force_update"], Takes::Flag),
    (&["force_async"], Takes::Flag),
    (&["polling_timeout"], Takes::Any),
    (&["polling_interval"], Takes::Any),
    (&["details"], Takes::OneOf(&["nothing", "info", "debug"])),
    (&["definition"], Takes::Any),
];

impl Module for Resource {
    fn names(&self) -> &'static [&'static str] {
        &["geekq.azbare.resource", "resource"]
    }

    fn options(&self) -> Vec<Spec> {
        let tags = Takes::Refused("write them under `definition`");
        [OPTIONS, AZURE, &[(&["tags", "append_tags"], tags)]].concat()
    }

    fn translate(&self, options: &Options, _: &Live) -> Result<Translation> {
        let own = OPTIONS.iter().flat_map(|(names, _)| names.iter().copied());
        let names: Vec<_> = std::iter::once("subscription_id").chain(own).collect();
        let document = options.document("azure.resource", &names);
        Ok((vec![document], Vec::new()))
    }

    fn result(&self, _: &Options, response: &Value) -> Map<String, Value> {
        Map::from_iter([("response".to_owned(), response.clone())])
    }

    fn native_field(&self, field: &str) -> Option<String> {
        matches!(field, "response" | "async_url").then(|| field.to_owned())
    }
}
