//! A Cloud Control resource's properties. Where another API shows the same resource, both use one record.

use serde_json::{Value, json};

use super::types::{REQUIRED, Type, WRITE_ONLY};
use super::{ACCOUNT, ec2, s3};
use crate::json::{Json, entries, is_storable};
use crate::stamps;
use crate::store::Store;
use crate::wire::{Outcome, Refusal, require};

/// The resources of one type in one region.
#[derive(Clone, Copy)]
pub struct Models<'a> {
    pub of: &'static Type,
    pub region: &'a str,
}

impl Models<'_> {
    fn kind(&self) -> &'static str {
        self.of.name.trim_start_matches("AWS::")
    }

    fn arn(&self, service: &str, rest: &str) -> String {
        format!("arn:aws:{service}:{}:{ACCOUNT}:{rest}", self.region)
    }

    pub fn collection(&self) -> String {
        let region = self.region;
        match self.kind() {
            "EC2::VPC" => format!("aws/{region}/vpc"),
            "EC2::Subnet" => format!("aws/{region}/subnet"),
            "EC2::Instance" => format!("aws/{region}/instance"),
            "SecretsManager::Secret" => format!("aws/{region}/secret"),
            "S3::Bucket" => s3::BUCKETS.to_owned(),
            "IAM::Role" => "aws/global/role".to_owned(),
            _ => format!("aws/{region}/{}", self.of.name),
        }
    }

    pub fn key(&self, identifier: &str) -> String {
        format!(
            "{}/{}",
            self.collection(),
            identifier.trim_start_matches(&self.arn("secretsmanager", "secret:"))
        )
    }

    pub fn validate(&self, model: &Value) -> Outcome<()> {
        const CODE: &str = "ValidationException";
        require!(
            model.is_object() && is_storable(model),
            CODE,
            "Model validation failed (#: expected type: JSONObject)"
        );
        for (name, value) in entries(model) {
            let fits = match self
                .of
                .properties()
                .find(|property| property.name == name)
                .map(|property| property.kind)
            {
                Some("string") => value.is_string(),
                Some("integer") => value.is_i64(),
                Some("boolean") => value.is_boolean(),
                Some("object") => value.is_object(),
                Some("array") => value.is_array(),
                Some(_) => value.as_array().is_some_and(|tags| {
                    tags.iter()
                        .all(|tag| tag["Key"].is_string() && tag["Value"].is_string())
                }),
                None => {
                    return Err(Refusal::bad(
                        CODE,
                        format!(
                            "Model validation failed (#: extraneous key [{name}] is not permitted)"
                        ),
                    ));
                }
            };
            require!(
                fits,
                CODE,
                "Model validation failed (#/{name}: the value does not have the expected type)"
            );
        }
        for name in self.of.marked(REQUIRED) {
            require!(
                model.has(name),
                CODE,
                "Model validation failed (#: required key [{name}] not found)"
            );
        }
        Ok(())
    }

    /// Adds what the service makes up: a name where none was given, ids and defaults.
    pub fn complete(&self, model: &mut Value) {
        let region = self.region;
        let name = |field| {
            model[field]
                .as_str()
                .map_or_else(|| format!("generated-{}", stamps::hex(12)), str::to_owned)
        };
        let added = match self.kind() {
            "Logs::LogGroup" => {
                let name = name("LogGroupName");
                json!({
                    "Arn": self.arn("logs", &format!("log-group:{name}:*")), "LogGroupName": name,
                    "LogGroupClass": "STANDARD", "FieldIndexPolicies": [], "DataProtectionPolicy": {},
                })
            }
            "EC2::VPC" => json!({
                "VpcId": format!("vpc-0{}", stamps::hex(16)), "InstanceTenancy": "default",
                "EnableDnsSupport": true, "EnableDnsHostnames": false, "Ipv6CidrBlocks": [],
            }),
            "EC2::Subnet" => json!({
                "SubnetId": format!("subnet-0{}", stamps::hex(16)), "AvailabilityZone": format!("{region}a"), "MapPublicIpOnLaunch": false,
            }),
            "EC2::Instance" => json!({"InstanceId": format!("i-0{}", stamps::hex(16))}),
            "SSM::Parameter" => json!({"Name": name("Name"), "DataType": "text"}),
            "SQS::Queue" => {
                let name = name("QueueName");
                json!({
                    "QueueUrl": format!("https://sqs.{region}.amazonaws.com/{ACCOUNT}/{name}"), "Arn": self.arn("sqs", &name),
                    "QueueName": name, "DelaySeconds": 0, "VisibilityTimeout": 30, "MaximumMessageSize": 262_144,
                    "MessageRetentionPeriod": 345_600, "ReceiveMessageWaitTimeSeconds": 0, "SqsManagedSseEnabled": true,
                })
            }
            "IAM::Role" => {
                let name = name("RoleName");
                json!({
                    "Arn": format!("arn:aws:iam::{ACCOUNT}:role/{name}"), "RoleId": format!("AROA{}", stamps::hex(17).to_uppercase()),
                    "RoleName": name, "Path": "/", "MaxSessionDuration": 3600,
                })
            }
            "SNS::Topic" => {
                let name = name("TopicName");
                json!({"TopicArn": self.arn("sns", &name), "TopicName": name, "FifoTopic": false})
            }
            "SecretsManager::Secret" => {
                let name = name("Name");
                json!({"Id": self.arn("secretsmanager", &format!("secret:{name}")), "Name": name})
            }
            _ => {
                let name = name("BucketName");
                json!({
                    "Arn": format!("arn:aws:s3:::{name}"), "DomainName": format!("{name}.s3.amazonaws.com"),
                    "RegionalDomainName": format!("{name}.s3.{region}.amazonaws.com"), "BucketName": name,
                })
            }
        };
        model.fill(&added);
    }

    /// What GetResource returns for a record.
    pub fn read(&self, record: &Value) -> Value {
        let mut model = match self.kind() {
            "EC2::VPC" => json!({"VpcId": record["id"], "CidrBlock": record["cidr"]}),
            "EC2::Subnet" => {
                json!({"SubnetId": record["id"], "VpcId": record["vpc"], "CidrBlock": record["cidr"]})
            }
            "EC2::Instance" => json!({"InstanceId": record["id"]}),
            "SecretsManager::Secret" => json!({"Name": record["Name"]}),
            "S3::Bucket" => json!({"BucketName": record["name"]}),
            _ => json!({}),
        };
        model.fill(&record["model"]);
        // Tags come back in another order than they were sent in.
        for (key, value) in entries(&record["tags"])
            .collect::<Vec<_>>()
            .into_iter()
            .rev()
        {
            model.push("Tags", json!({"Value": value, "Key": key}));
        }
        self.complete(&mut model);
        self.of
            .marked(WRITE_ONLY)
            .into_iter()
            .for_each(|name| drop(model.remove(name)));
        model.prune(&Value::is_null);
        model
    }

    /// Replaces the resource's properties, the write-only ones too.
    pub fn write(&self, store: &mut Store, mut model: Value) {
        let id = model.text(self.of.identifier).to_owned();
        let mut record = store.get(&self.key(&id)).cloned().unwrap_or_default();
        record.set("tags", json!({}));
        if !model["Tags"].is_object() {
            let tags = model.remove("Tags");
            let tags = tags
                .as_array()
                .into_iter()
                .flatten()
                .map(|tag| (tag.text("Key"), tag.text("Value")));
            record.set("tags", tags.collect::<Value>());
        }
        record.merge_patch(&match self.kind() {
            "EC2::VPC" => {
                json!({"id": id, "cidr": model["CidrBlock"], "default": record["default"] == true})
            }
            "EC2::Subnet" => json!({"id": id, "cidr": model["CidrBlock"], "vpc": model["VpcId"]}),
            "EC2::Instance" => json!({"id": id}),
            "SecretsManager::Secret" => {
                json!({"ARN": id, "Name": model["Name"], "SecretString": model["SecretString"]})
            }
            "S3::Bucket" => json!({"name": id, "region": self.region}),
            _ => json!({}),
        });
        record.set("model", model);
        match self.kind() {
            "EC2::VPC" => ec2::add_vpc(store, self.region, record),
            "EC2::Instance" => ec2::put_instance(store, self.region, record),
            _ => store.put(&self.key(&id), record),
        }
    }

    pub fn remove(&self, store: &mut Store, identifier: &str) -> Outcome<()> {
        match self.kind() {
            "EC2::VPC" => ec2::remove_vpc(store, self.region, identifier),
            "EC2::Instance" => {
                ec2::remove_instance(store, self.region, identifier);
                Ok(())
            }
            "S3::Bucket" => s3::remove(store, identifier),
            _ => {
                store.remove(&self.key(identifier));
                Ok(())
            }
        }
    }
}
