//! `get` and `post`.

use std::path::Path;

use super::arguments::{AddressArguments, PostArguments};
use super::{Exit, Invocation};
use crate::context::Polling;
use crate::engine::Address;
use crate::error::{Cause, Result};
use crate::load;

impl From<AddressArguments> for Address {
    fn from(arguments: AddressArguments) -> Self {
        Self {
            text: arguments.address.trim().to_owned(),
            api_version: arguments.api_version,
        }
    }
}

pub(super) async fn get(arguments: AddressArguments, invocation: &Invocation) -> Result<Exit> {
    let (engine, address) = (&invocation.session.engine, arguments.into());
    let cloud = engine.cloud_of(&address).await?;
    let mut resource = cloud
        .get(&address, &engine.task(Polling::default()))
        .await?;
    if !invocation.output.has_query() {
        resource = engine.context.secrets.mask_document(&resource, &[]);
    }
    invocation.output.data(&resource).map(|()| Exit::Same)
}

pub(super) async fn post(arguments: PostArguments, invocation: &Invocation) -> Result<Exit> {
    let body = arguments.body.map(|text| match text.strip_prefix('@') {
        Some(path) => load::read_value(Path::new(path)),
        None => load::parse_value(&text, "--body"),
    });
    let body = body.transpose()?.map(|body| body.to_json());
    let (engine, address) = (&invocation.session.engine, arguments.address.into());
    body.iter()
        .for_each(|body| engine.context.secrets.learn(body, &[]));
    let cloud = engine.cloud_of(&address).await?;
    invocation.watch_for_interrupts();
    let task = engine.task(Polling::default());
    let answer = cloud.post(&address, body.as_ref(), &task).await;
    let answer = answer.map_err(|error| match (error.0.async_url.clone(), error.cause()) {
        (Some(url), _) => error.hint(format!("it may still be running: {url}")),
        (None, Cause::Unsure) => error
            .hint("the action may have run, so it was not sent again: check before you repeat it"),
        (None, _) => error,
    })?;
    invocation.output.data(&answer).map(|()| Exit::Same)
}
