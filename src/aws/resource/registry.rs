//! Fetches each type's schema once a run, and keeps it on disk for a day.

use std::sync::Arc;

use uuid::Uuid;

use super::control::Control;
use super::schema::Schema;
use crate::aws::Client;
use crate::aws::api::Api;
use crate::aws::location::Location;
use crate::context::CacheFile;
use crate::error::{Cause, Error, Result};
use crate::http::{Lookups, all_pages};

/// By location, type, and whether the disk cache was bypassed.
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

impl Control<'_> {
    pub async fn schema(self) -> Result<Arc<Schema>> {
        let (Client { aws, location }, name) = (self.client, self.type_name);
        let load = async {
            let file = cache_file(self.client, name).await?;
            match file.and_then(|file| stored(&file, name)) {
                Some(schema) => Ok(Arc::new(schema)),
                None => self.current_schema().await,
            }
        };
        let key = (location.key(), name.to_owned(), false);
        aws.schemas.get(key, load).await
    }

    /// The schema as AWS has it now, for when the stored one does not know a property.
    pub async fn current_schema(self) -> Result<Arc<Schema>> {
        let (Client { aws, location }, name) = (self.client, self.type_name);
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
            let answer = aws.at(&anywhere).query(&query).await;
            let answer = answer.map_err(no_such_type)?;
            let text = answer.required("Schema")?;
            let provisioning = answer.text_at("ProvisioningType").unwrap_or_default();
            let schema = Schema::parse(name, &text, provisioning)?;
            if let Some(file) = cache_file(self.client, name).await? {
                file.write(format!("{provisioning}\n{text}").as_bytes());
            }
            Ok(Arc::new(schema))
        };
        let key = (location.key(), name.to_owned(), true);
        aws.schemas.get(key, fetch).await
    }
}

/// AWS's own types in the service of this one, or all of them if it has none.
pub(super) async fn type_names(client: Client<'_>, like: &str) -> Result<Vec<String>> {
    let list = |prefix: String| {
        all_pages("ListTypes does not end".into(), move |token| {
            let mut query = (Api::CLOUDFORMATION.query("ListTypes"))
                .with("Type", "RESOURCE")
                .with("Visibility", "PUBLIC")
                .with("MaxResults", 100)
                .with("Filters.Category", "AWS_TYPES")
                .with("Filters.TypeNamePrefix", &prefix);
            if let Some(token) = token {
                query.push("NextToken", token);
            }
            async move {
                let page = client.query(&query).await?;
                let names = page.items("TypeSummaries").map(|it| it.string("TypeName"));
                let next = page.text_at("NextToken").map(str::to_owned);
                Ok((Vec::from_iter(names), next))
            }
        })
    };
    let service = like.split("::").nth(1).unwrap_or_default();
    match list(format!("AWS::{service}::")).await? {
        names if names.is_empty() => list("AWS::".into()).await,
        names => Ok(names),
    }
}

pub(super) fn no_such_type(error: Error) -> Error {
    match error.code() {
        "TypeNotFoundException" => error
            .because(Cause::Input)
            .hint("check the type's spelling and letter case, and that this region has it"),
        _ => error,
    }
}

/// `None` for a type outside `AWS::`, since those differ between accounts.
async fn cache_file<'a>(client: Client<'a>, name: &str) -> Result<Option<CacheFile<'a>>> {
    if !name.starts_with("AWS::") {
        return Ok(None);
    }
    // With the endpoint in the name, an emulator's schema never stands in for AWS's.
    let endpoint = client.endpoint(Api::CLOUDFORMATION).await?.url;
    let source = format!("{endpoint} {} {name}", client.location.region);
    let digest = Uuid::new_v5(&Uuid::NAMESPACE_URL, source.as_bytes()).simple();
    let name = format!("aws/{}-{digest}", name.replace("::", "-"));
    Ok(Some(client.aws.http.context.cache_file(&name)))
}

fn stored(file: &CacheFile, name: &str) -> Option<Schema> {
    let text = String::from_utf8(file.read_fresh()?).ok()?;
    let (provisioning, text) = text.split_once('\n')?;
    let mut schema = Schema::parse(name, text, provisioning).ok()?;
    schema.cached = true;
    Some(schema)
}
