//! S3 buckets in path style: tags, website, and the list of their objects.

use base64::prelude::{BASE64_STANDARD, Engine};
use roxmltree::{Document, Node};
use serde_json::{Value, json};

use super::{Scope, xml};
use crate::conditions::Cloud;
use crate::json::{Json, entries, repeated};
use crate::store::Store;
use crate::wire::{Outcome, Refusal, Reply, Request, require};
use crate::world::World;
use crate::{objects, stamps};

pub const BUCKETS: &str = "aws/global/bucket";
const FIRST_REGION: &str = "us-east-1";
const MALFORMED: &str = "MalformedXML";

pub fn action(request: &Request) -> String {
    let part = request.query.split(['&', '=']).next().unwrap_or_default();
    let verb = match request.method.as_str() {
        "HEAD" => "Head",
        "PUT" => "Put",
        "DELETE" => "Delete",
        "GET" => "Get",
        _ => "Post",
    };
    match (request.segments.len(), verb, part) {
        (0, "Get", _) => "ListBuckets".to_owned(),
        (_, _, "website") => format!("{verb}BucketWebsite"),
        (_, _, "tagging") => format!("{verb}BucketTagging"),
        (_, _, "location") => format!("{verb}BucketLocation"),
        (_, "Get", "" | "list-type" | "max-keys" | "prefix") => "ListObjects".to_owned(),
        (_, "Put", "") => "CreateBucket".to_owned(),
        (_, _, "") => format!("{verb}Bucket"),
        _ => format!("{verb}Bucket?{part}"),
    }
}

fn reply(root: &str, body: &Value) -> Reply {
    xml::reply(
        200,
        root,
        "http://s3.amazonaws.com/doc/2006-03-01/",
        body,
        "",
    )
}

/// Where older folders keep a bucket's objects, of which they know only the name and the size.
pub fn old_objects(name: &str) -> String {
    format!("aws/global/object/{name}")
}

fn contents(store: &Store, name: &str) -> Vec<Value> {
    let old = store.under(&old_objects(name)).map(|(_, it)| it.clone());
    let entry = |(_, it): (_, &Value)| json!({"Key": it["name"], "Size": it.text("body").len()});
    let new = store.under(&objects::folder(Cloud::Aws, name)).map(entry);
    old.chain(new).collect()
}

/// The answer to a request that went to another region than the bucket's.
pub fn redirect(store: &Store, request: &Request, name: &str) -> Option<Reply> {
    let home = store.get(&format!("{BUCKETS}/{name}"))?.text("region");
    let error = json!({"Code": "PermanentRedirect", "Message": "The bucket you are attempting to access must be addressed using the specified endpoint."});
    (home != Scope::of(request).region)
        .then(|| xml::reply(301, "Error", "", &error, "").header("x-amz-bucket-region", home))
}

pub fn handle(world: &mut World, request: &Request, region: &str, action: &str) -> Outcome {
    let name = request.segments.first().map_or("", String::as_str);
    match action {
        "CreateBucket" => return create(&mut world.store, request, region, name),
        "ListBuckets" => {
            let size = request.param("max-buckets").and_then(|it| it.parse().ok());
            let page = world.page(
                world.store.children(BUCKETS),
                request.param("continuation-token").as_deref(),
                size.unwrap_or(usize::MAX),
            );
            let entry = |bucket: &&Value| json!({"Name": bucket["name"], "BucketRegion": bucket["region"], "CreationDate": bucket["created"]});
            let buckets: Value = page.items.iter().map(entry).collect();
            let mut body = json!({"Buckets": {"Bucket": buckets}});
            if let Some(next) = page.next {
                body["ContinuationToken"] = next.into();
            }
            return Ok(reply("ListAllMyBucketsResult", &body));
        }
        _ => {}
    }
    let missing = || Refusal::new(404, "NoSuchBucket", "The specified bucket does not exist");
    let bucket = world
        .store
        .get(&format!("{BUCKETS}/{name}"))
        .cloned()
        .ok_or_else(missing)?;
    let home = bucket.text("region").to_owned();
    match redirect(&world.store, request, name) {
        Some(redirect) if action != "GetBucketLocation" => Ok(redirect),
        _ => Ok(in_bucket(world, request, action, bucket)?.header("x-amz-bucket-region", home)),
    }
}

fn create(store: &mut Store, request: &Request, region: &str, name: &str) -> Outcome {
    let edge = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    require!(
        (3..=63).contains(&name.len())
            && name.starts_with(edge)
            && name.ends_with(edge)
            && name.chars().all(|c| edge(c) || "-.".contains(c)),
        "InvalidBucketName",
        "The specified bucket is not valid."
    );
    let body = if request.body.is_empty() {
        Value::Null
    } else {
        parse(&request.body)?
    };
    let wanted = body["LocationConstraint"].as_str();
    require!(
        wanted != Some(FIRST_REGION),
        "InvalidLocationConstraint",
        "The specified location-constraint is not valid"
    );
    require!(
        wanted.unwrap_or(FIRST_REGION) == region,
        "IllegalLocationConstraintException",
        "The {} location constraint is incompatible for the region specific endpoint this request was sent to.",
        wanted.unwrap_or("unspecified")
    );
    let key = format!("{BUCKETS}/{name}");
    match store.get(&key) {
        None => store.put(
            &key,
            json!({"name": name, "region": region, "created": stamps::now(), "tags": {}}),
        ),
        Some(bucket) if region == FIRST_REGION && bucket["region"] == region => {}
        Some(_) => {
            return Err(Refusal::new(
                409,
                "BucketAlreadyOwnedByYou",
                "Your previous request to create the named bucket succeeded and you already own it.",
            ));
        }
    }
    Ok(Reply::empty(200).header("location", format!("/{name}")))
}

pub fn remove(store: &mut Store, name: &str) -> Outcome<()> {
    if !contents(store, name).is_empty() {
        return Err(Refusal::new(
            409,
            "BucketNotEmpty",
            "The bucket you tried to delete is not empty",
        ));
    }
    store.remove(&format!("{BUCKETS}/{name}"));
    Ok(())
}

fn in_bucket(world: &mut World, request: &Request, action: &str, mut bucket: Value) -> Outcome {
    let name = bucket.text("name").to_owned();
    let absent = |code, what| Refusal::new(404, code, format!("The specified {what}"));
    match action {
        "HeadBucket" => return Ok(Reply::empty(200)),
        "DeleteBucket" => return remove(&mut world.store, &name).map(|()| Reply::empty(204)),
        "GetBucketLocation" => {
            return Ok(reply(
                "LocationConstraint",
                &bucket.text("region").replace(FIRST_REGION, "").into(),
            ));
        }
        "GetBucketWebsite" => {
            let website = bucket.get("website").ok_or_else(|| {
                absent(
                    "NoSuchWebsiteConfiguration",
                    "bucket does not have a website configuration",
                )
            })?;
            return Ok(reply("WebsiteConfiguration", website));
        }
        "GetBucketTagging" => {
            let tags: Vec<Value> = entries(&bucket["tags"])
                .map(|(key, value)| json!({"Key": key, "Value": value}))
                .collect();
            let tags = (!tags.is_empty())
                .then_some(tags)
                .ok_or_else(|| absent("NoSuchTagSet", "bucket has no TagSet"))?;
            return Ok(reply("Tagging", &json!({"TagSet": {"Tag": tags}})));
        }
        "ListObjects" => {
            let contents = contents(&world.store, &name);
            return Ok(reply(
                "ListBucketResult",
                &json!({"Name": name, "KeyCount": contents.len(), "IsTruncated": false, "Contents": contents}),
            ));
        }
        "PutBucketWebsite" => bucket.set("website", website(checked_body(request, world.direct)?)?),
        "DeleteBucketWebsite" => drop(bucket.remove("website")),
        "PutBucketTagging" => bucket.set(
            "tags",
            tags(
                &checked_body(request, world.direct)?,
                &bucket["tags"],
                world.direct,
            )?,
        ),
        "DeleteBucketTagging" => {
            bucket.set("tags", tags(&Value::Null, &bucket["tags"], world.direct)?)
        }
        _ => {
            return Err(Refusal::new(
                501,
                "NotImplemented",
                format!("The sandbox does not serve {action}."),
            ));
        }
    }
    world.store.put(&format!("{BUCKETS}/{name}"), bucket);
    Ok(Reply::empty(if action == "PutBucketWebsite" {
        200
    } else {
        204
    }))
}

fn checked_body(request: &Request, direct: bool) -> Outcome<Value> {
    let sent = request.header("x-amz-checksum-crc32");
    require!(
        direct || sent.or(request.header("content-md5")).is_some(),
        "InvalidRequest",
        "Missing required header for this request: Content-MD5 OR x-amz-checksum-*"
    );
    let actual = BASE64_STANDARD.encode(crc32fast::hash(request.body.as_bytes()).to_be_bytes());
    require!(
        sent.is_none_or(|sent| sent == actual),
        "BadDigest",
        "The CRC32 you specified did not match the calculated checksum."
    );
    parse(&request.body)
}

fn parse(text: &str) -> Outcome<Value> {
    fn value(node: Node, depth: usize) -> Value {
        let mut children = node
            .children()
            .filter(|child| child.is_element() && depth < 8)
            .peekable();
        if children.peek().is_none() {
            return node.text().unwrap_or_default().into();
        }
        children.fold(json!({}), |mut map, child| {
            match child.tag_name().name() {
                list @ ("Tag" | "RoutingRule") => map.push(list, value(child, depth + 1)),
                name => map.insert(name, value(child, depth + 1)),
            }
            map
        })
    }
    let malformed = |_| {
        Refusal::bad(
            MALFORMED,
            "The XML you provided was not well-formed or did not validate against our published schema",
        )
    };
    Ok(value(
        Document::parse(text).map_err(malformed)?.root_element(),
        0,
    ))
}

/// The new set, in which the `aws:` tags must be the old ones.
fn tags(body: &Value, old: &Value, direct: bool) -> Outcome<Value> {
    let sent = body
        .list("TagSet.Tag")
        .iter()
        .map(|tag| (tag.text("Key"), tag.text("Value")));
    require!(
        repeated(sent.clone().map(|(key, _)| key)).is_none(),
        "InvalidTag",
        "Cannot provide multiple Tags with the same key"
    );
    let new: Value = sent.collect();
    let kept = entries(old)
        .chain(entries(&new))
        .all(|(key, _)| !key.starts_with("aws:") || old[key] == new[key]);
    require!(
        direct || kept,
        "InvalidTag",
        "System tags cannot be added, updated or removed by requester"
    );
    Ok(new)
}

fn website(body: Value) -> Outcome<Value> {
    const ARGUMENT: &str = "InvalidArgument";
    if body.has("RedirectAllRequestsTo") {
        require!(
            entries(&body).count() == 1,
            ARGUMENT,
            "RedirectAllRequestsTo cannot be provided in conjunction with other Routing Rules."
        );
        require!(
            body.has("RedirectAllRequestsTo.HostName"),
            MALFORMED,
            "RedirectAllRequestsTo needs a HostName"
        );
        return Ok(body);
    }
    require!(
        body.has("IndexDocument"),
        ARGUMENT,
        "A value for IndexDocument Suffix must be provided if RedirectAllRequestsTo is empty"
    );
    let (suffix, rules) = (
        body.text("IndexDocument.Suffix"),
        body.list("RoutingRules.RoutingRule"),
    );
    require!(
        !suffix.is_empty() && !suffix.contains('/'),
        ARGUMENT,
        "The IndexDocument Suffix is not well formed"
    );
    require!(
        !body.has("RoutingRules") || (1..=50).contains(&rules.len()),
        MALFORMED,
        "RoutingRules must hold 1 to 50 rules"
    );
    for rule in rules {
        require!(
            !rule["Condition"].is_string(),
            "InvalidRequest",
            "Condition cannot be empty. To redirect all requests without a condition, the condition element shouldn't be present."
        );
        require!(
            !(rule.has("Redirect.ReplaceKeyWith") && rule.has("Redirect.ReplaceKeyPrefixWith")),
            "InvalidRequest",
            "You can only define ReplaceKeyPrefix or ReplaceKey but not both."
        );
        require!(
            ["", "http", "https"].contains(&rule.text("Redirect.Protocol")),
            "InvalidRequest",
            "Invalid protocol, protocol can be http or https."
        );
    }
    Ok(body)
}
