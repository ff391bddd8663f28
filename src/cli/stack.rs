//! `stack`.

use std::fmt::Write;

use serde_json::{Value, json};

use super::arguments::FileArguments;
use super::{Exit, Invocation};
use crate::engine::Mode;
use crate::error::Result;

pub(super) async fn run(files: FileArguments, invocation: &Invocation) -> Result<Exit> {
    let options = invocation.options(&files, Mode::Apply, true);
    let run = invocation
        .prepare(invocation.read(&files)?, options)
        .await?;
    let (address, record) = run.record().await?;
    let members = record.members.values();
    if invocation.output.wants_data() {
        let members = members.map(|member| {
            json!({"kind": member.kind, "address": member.address, "account": member.account, "owned": member.owned, "protect": member.protect})
        });
        let members = Value::from_iter(members);
        let stack = json!({"name": record.stack, "record": address, "lock": record.lock, "members": members});
        invocation.output.data(&stack)?;
        return Ok(Exit::Same);
    }
    let mut text = String::new();
    for member in members {
        let whose = if member.owned { "owned" } else { "not owned" };
        let protected = if member.protect { ", protected" } else { "" };
        let _ = writeln!(
            text,
            "{} {} ({whose}{protected})",
            member.kind, member.address
        );
    }
    let lock = (record.lock).map_or("is not locked".into(), |lock| {
        format!("is locked by {lock}")
    });
    let (name, count) = (record.stack, record.members.len());
    let plural = if count == 1 { "" } else { "s" };
    let _ = writeln!(
        text,
        "The stack {name} in {address} has {count} member{plural}, and {lock}."
    );
    invocation.output.write(&text);
    Ok(Exit::Same)
}
