//! Fetches each type's schema once a run, and keeps it on disk for a day.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use uuid::Uuid;

use super::schema::Schema;
use crate::aws::Aws;
use crate::aws::api::Api;
use crate::aws::location::Location;
use crate::context::Details;
use crate::error::{Cause, Error, Result};
use crate::http::Lookups;

const KEPT_FOR: Duration = Duration::from_secs(24 * 3600);

/// By location, type, and whether the disk was passed over.
pub(in crate::aws) type Schemas = Lookups<(String, String, bool), Arc<Schema>>;

pub(super) fn parse_type(written: &str) -> Result<String> {
    let parts: Vec<_> = written.trim().split("::").collect();
    let is_word = |part: &&str| !part.is_empty() && part.bytes().all(|b| b.is_ascii_alphanumeric());
    if parts.len() != 3 || !parts.iter().all(is_word) {
        return Err(
            Error::input(format!("`{written}` is not a Cloud Control type"))
                .hint("write it like AWS::Logs::LogGroup"),
        );
    }
    Ok(parts.join("::"))
}

pub(super) async fn schema(aws: &Aws, location: &Location, name: &str) -> Result<Arc<Schema>> {
    let load = async {
        match file(aws, location, name)
            .await?
            .and_then(|file| stored(&file, name))
        {
            Some(schema) => Ok(Arc::new(schema)),
            None => current_schema(aws, location, name).await,
        }
    };
    aws.schemas
        .get((location.key(), name.to_owned(), false), load)
        .await
}

/// The schema as AWS has it now, for when the stored one does not know a property.
pub(super) async fn current_schema(
    aws: &Aws,
    location: &Location,
    name: &str,
) -> Result<Arc<Schema>> {
    let fetch = async {
        let query = Api::CLOUDFORMATION
            .query("DescribeType")
            .with("Type", "RESOURCE")
            .with("TypeName", name);
        // The schema is the same in every account, and a failure here is shared with other documents.
        let anywhere = Location {
            account: None,
            ..location.clone()
        };
        let answer = aws.query(&anywhere, &query).await.map_err(no_such_type)?;
        let (text, provisioning) = (
            answer.required("Schema")?,
            answer.text_at("ProvisioningType").unwrap_or_default(),
        );
        let schema = Schema::parse(name, text, provisioning)?;
        if let Some(file) = file(aws, location, name).await?
            && let Err(error) = store(&file, &format!("{provisioning}\n{text}"))
        {
            aws.http.context.log(Details::Info, || {
                format!("cannot keep {}: {error}", file.display())
            });
        }
        Ok(Arc::new(schema))
    };
    aws.schemas
        .get((location.key(), name.to_owned(), true), fetch)
        .await
}

pub(super) fn no_such_type(error: Error) -> Error {
    match error.code() {
        "TypeNotFoundException" => error
            .because(Cause::Input)
            .hint("check the type's spelling and letter case, and that this region has it"),
        _ => error,
    }
}

/// `None` where nothing is kept. Types outside `AWS::` differ between accounts.
async fn file(aws: &Aws, location: &Location, name: &str) -> Result<Option<PathBuf>> {
    let settings = &aws.http.context.settings;
    let Some(folder) = settings
        .cache_folder()
        .filter(|_| name.starts_with("AWS::") && !settings.sealed)
    else {
        return Ok(None);
    };
    // With the endpoint in the name, an emulator's schema never stands in for AWS's.
    let endpoint = aws.endpoint(location, Api::CLOUDFORMATION).await?.url;
    let source = Uuid::new_v5(
        &Uuid::NAMESPACE_URL,
        format!("{endpoint} {} {name}", location.region).as_bytes(),
    );
    Ok(Some(folder.join("aws").join(format!(
        "{}-{}",
        name.replace("::", "-"),
        source.simple()
    ))))
}

fn stored(file: &Path, name: &str) -> Option<Schema> {
    if fs::metadata(file).ok()?.modified().ok()?.elapsed().ok()? > KEPT_FOR {
        return None;
    }
    let text = fs::read_to_string(file).ok()?;
    let (provisioning, text) = text.split_once('\n')?;
    let mut schema = Schema::parse(name, text, provisioning).ok()?;
    schema.cached = true;
    Some(schema)
}

fn store(file: &Path, text: &str) -> io::Result<()> {
    let folder = file.parent().unwrap_or(file);
    fs::create_dir_all(folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(text.as_bytes())?;
    draft.persist(file)?;
    Ok(())
}
