//! `describe`.

use super::arguments::DescribeArguments;
use super::{Exit, Invocation};
use crate::conform::describe::{Described, Description, Field, Topic};
use crate::error::Result;
use crate::kinds;
use crate::load::Protected;

/// A longer list of an enum's values is cut short, except for the field that was asked for.
const VALUES_SHOWN: usize = 12;

pub(super) async fn run(arguments: DescribeArguments, invocation: &Invocation) -> Result<Exit> {
    let topic = match arguments.example {
        true => Topic::Example,
        false => Topic::Fields(arguments.field.unwrap_or_default()),
    };
    let (clients, output) = (&invocation.session.engine.clients, &invocation.output);
    match kinds::describe(clients, arguments.type_name.trim(), &topic).await? {
        Described::Example(document) => output.data(&Protected {
            value: &document,
            tags: !output.wants_json(),
        })?,
        Described::Fields(description) if output.wants_data() => output.data(&description)?,
        Described::Fields(description) => output.write(&text(&description)),
    }
    Ok(Exit::Same)
}

fn text(description: &Description) -> String {
    let mut lines = vec![one_line(&description.type_name)];
    if let Some(field) = &description.field {
        lines.push(columns(field, usize::MAX).join("  "));
        lines.extend(Some(one_line(&field.description)).filter(|text| !text.is_empty()));
    }
    let rows = Vec::from_iter((description.fields.iter()).map(|it| columns(it, VALUES_SHOWN)));
    let [names, types] = [0, 1].map(|column| {
        let widths = rows.iter().map(|row| row[column].chars().count());
        // The formatter panics at a width beyond 16 bits.
        widths.max().unwrap_or_default().min(80)
    });
    for [name, type_name, remarks] in &rows {
        lines.push(format!("  {name:names$}  {type_name:types$}  {remarks}"));
    }
    (lines.iter().flat_map(|line| [line.trim_end(), "\n"])).collect()
}

/// The path, the type, and the marks with the values.
fn columns(field: &Field, most_values: usize) -> [String; 3] {
    let marks = Vec::from_iter(field.marks.iter().map(|mark| <&str>::from(*mark)));
    let mut remarks = vec![marks.join(", ")];
    let (shown, more) = field.values.split_at(field.values.len().min(most_values));
    match (shown.join(", "), more.len()) {
        _ if shown.is_empty() => {}
        (shown, 0) => remarks.push(format!("values: {shown}")),
        (shown, more) => remarks.push(format!("values: {shown} and {more} more")),
    }
    remarks.retain(|remark| !remark.is_empty());
    [&field.path, &field.type_name, &remarks.join("; ")].map(|text| one_line(text))
}

/// So that a schema's text cannot pass for another row. The output spells out the other control characters.
fn one_line(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}
