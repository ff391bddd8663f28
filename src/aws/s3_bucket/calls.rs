//! S3's REST calls about one bucket.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Method;
use quick_xml::escape::escape;
use url::Url;

use crate::aws::api::Api;
use crate::aws::client::Endpoint;
use crate::aws::error::BUCKET_REGION;
use crate::aws::location::{Location, parse_region};
use crate::aws::xml::Element;
use crate::aws::{Aws, Client};
use crate::error::{Error, Result};
use crate::http::{Request, Response, all_pages, escape_segment, unexpected_answer};

pub(super) fn element(name: &str, inner: &str) -> String {
    format!("<{name}>{inner}</{name}>")
}

pub(super) fn text(name: &str, text: &str) -> String {
    element(name, &escape(text))
}

pub(super) fn document(name: &str, inner: &str) -> String {
    format!(r#"<{name} xmlns="http://s3.amazonaws.com/doc/2006-03-01/">{inner}</{name}>"#)
}

/// One call, as data.
#[derive(Debug, Clone)]
pub(crate) struct Call {
    pub location: Location,
    pub bucket: String,
    /// Such as `PutBucketWebsite`, which gives its method and its part of the bucket.
    pub action: &'static str,
    pub body: String,
}

impl Call {
    pub fn new(location: &Location, bucket: &str, action: &'static str, body: String) -> Self {
        Self {
            location: location.clone(),
            bucket: bucket.to_owned(),
            action,
            body,
        }
    }

    fn request(&self, endpoint: &Endpoint) -> Result<Request> {
        let (verb, part) = self.action.split_once("Bucket").unwrap_or_default();
        let method = match verb {
            "Head" => Method::HEAD,
            "Get" => Method::GET,
            "Delete" => Method::DELETE,
            _ => Method::PUT,
        };
        let mut url = url(endpoint, &self.bucket)?;
        url.set_query((!part.is_empty()).then_some(&part.to_lowercase()));
        // In us-east-1 a repeated create succeeds, and resets the bucket's ACL.
        let mut request = Request::new(method, url).repeatable(self.action != "CreateBucket");
        request.label = Some(self.action.to_owned());
        if !self.body.is_empty() {
            request = request.body("application/xml", self.body.clone().into_bytes());
        }
        if verb == "Put" {
            add_checksum(&mut request)?;
        }
        Ok(request)
    }

    pub async fn send(&self, aws: &Aws) -> Result<Response> {
        let client = aws.at(&self.location);
        let request = self.request(&client.endpoint(Api::S3).await?)?;
        client.send(Api::S3, &request).await
    }
}

pub(crate) fn add_checksum(request: &mut Request) -> Result<()> {
    let checksum = BASE64_STANDARD.encode(crc32fast::hash(&request.body).to_be_bytes());
    request.set_header("x-amz-sdk-checksum-algorithm", "CRC32")?;
    request.set_header("x-amz-checksum-crc32", &checksum)
}

pub(super) fn rooted(response: &Response, root: &str) -> Result<Element> {
    let answer = Element::parse(&response.body)?;
    if answer.name != root {
        let message = format!("S3 answered with <{}>, not <{root}>", answer.name);
        return Err(unexpected_answer(message));
    }
    Ok(answer)
}

/// The bucket goes in the host, unless the certificate could not cover it or the endpoint is the user's.
pub(crate) fn url(endpoint: &Endpoint, bucket: &str) -> Result<Url> {
    let mut url = endpoint.url.clone();
    if endpoint.configured || bucket.contains('.') || !super::is_valid_for_new(bucket) {
        let base = endpoint.url.path().trim_end_matches('/');
        url.set_path(&format!("{base}/{}", escape_segment(bucket)?));
    } else {
        let host = format!("{bucket}.{}", endpoint.url.host_str().unwrap_or_default());
        url.set_host(Some(&host))
            .map_err(|_| Error::input(format!("`{bucket}` cannot be a bucket's name")))?;
    }
    Ok(url)
}

/// Where the bucket is, which need not be where it was looked for. `None` if there is none.
pub(crate) async fn locate(client: Client<'_>, bucket: &str) -> Result<Option<Location>> {
    let mut location = client.location.clone();
    loop {
        let head = Call::new(&location, bucket, "HeadBucket", String::new());
        let answer = head.send(client.aws).await;
        let region = match &answer {
            Ok(response) => response.header(BUCKET_REGION),
            Err(error) => error.0.body.as_ref().and_then(|it| it["Region"].as_str()),
        };
        let region = region.map_or(Ok(location.region.clone()), parse_region)?;
        match answer {
            Ok(_) => return Ok(Some(Location { region, ..location })),
            Err(error) if error.status() == Some(404) => {
                return confirm_missing(client.aws, head, error)
                    .await
                    .map(|()| None);
            }
            Err(_) if region != location.region && location.region == client.location.region => {
                location.region = region
            }
            // A HEAD has no body, so there is no code to go by.
            Err(error) if error.status() == Some(403) => {
                return Err(error.hint("the name belongs to another account, or these credentials are wrong or lack s3:ListBucket"));
            }
            Err(error) => return Err(error),
        }
    }
}

/// A gateway answers 404 too. Without S3's own header, only a call whose answer has a body can tell the two apart.
async fn confirm_missing(aws: &Aws, head: Call, not_found: Error) -> Result<()> {
    if (not_found.0.body.as_ref()).is_some_and(|headers| headers["RequestId"].is_string()) {
        return Ok(());
    }
    let action = "GetBucketTagging";
    match (Call { action, ..head }).send(aws).await {
        Err(error) if error.code() == "NoSuchBucket" => Ok(()),
        _ => Err(not_found.hint("this 404 is not S3's own; check the endpoint and any proxy")),
    }
}

/// S3 refuses an unpaged listing in an account whose quota is above 10,000 buckets.
pub(super) async fn bucket_names(client: Client<'_>) -> Result<Vec<String>> {
    let fetch = |token: Option<String>| async move {
        let mut url = client.endpoint(Api::S3).await?.url;
        let token = token.iter().map(|token| ("continuation-token", token));
        (url.query_pairs_mut().extend_pairs(token)).append_pair("max-buckets", "1000");
        let mut request = Request::new(Method::GET, url);
        request.label = Some("ListBuckets".into());
        let response = client.send(Api::S3, &request).await?;
        let page = rooted(&response, "ListAllMyBucketsResult")?;
        let names = page.items("Buckets").map(|bucket| bucket.required("Name"));
        let next = page.text_at("ContinuationToken").map(str::to_owned);
        Ok((names.collect::<Result<_>>()?, next))
    };
    all_pages("the pages of ListBuckets do not end".into(), fetch).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bucket_goes_in_the_host_only_where_tls_allows() {
        let endpoint = Endpoint {
            url: "https://s3.eu-west-1.amazonaws.com/".parse().unwrap(),
            configured: false,
        };
        for (bucket, expected) in [
            ("site", "https://site.s3.eu-west-1.amazonaws.com/"),
            (
                "www.example.com",
                "https://s3.eu-west-1.amazonaws.com/www.example.com",
            ),
            ("Old_Name", "https://s3.eu-west-1.amazonaws.com/Old_Name"),
        ] {
            assert_eq!(url(&endpoint, bucket).unwrap().as_str(), expected);
        }
    }
}
