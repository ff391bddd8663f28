//! The resource types that Cloud Control serves here, and their schemas.

use serde_json::{Value, json};

use crate::json::Json;
use crate::wire::{Outcome, Refusal};

pub struct Type {
    pub name: &'static str,
    /// The property that identifies a resource.
    pub identifier: &'static str,
    /// `NAME[:TYPE][MARKS]` each. The marks are `!` read-only, `=` create-only, `>` write-only, `*` required.
    properties: &'static str,
}

const TYPES: &[Type] = &[
    Type {
        name: "AWS::Logs::LogGroup",
        identifier: "LogGroupName",
        properties: "LogGroupName= Arn! KmsKeyId LogGroupClass RetentionInDays:integer DataProtectionPolicy:object \
            FieldIndexPolicies:array Tags:tags",
    },
    Type {
        name: "AWS::EC2::VPC",
        identifier: "VpcId",
        properties: "VpcId! CidrBlock= InstanceTenancy EnableDnsSupport:boolean EnableDnsHostnames:boolean \
            Ipv4IpamPoolId=> Ipv4NetmaskLength:integer=> Ipv6CidrBlocks:array! Tags:tags",
    },
    Type {
        name: "AWS::EC2::Subnet",
        identifier: "SubnetId",
        properties: "SubnetId! VpcId=* CidrBlock= AvailabilityZone= MapPublicIpOnLaunch:boolean Tags:tags",
    },
    Type {
        name: "AWS::EC2::Instance",
        identifier: "InstanceId",
        properties: "InstanceId! ImageId= InstanceType SubnetId= SecurityGroupIds:array PrivateIpAddress= PrivateIp! \
            PublicIp! VpcId! Tags:tags",
    },
    Type {
        name: "AWS::SSM::Parameter",
        identifier: "Name",
        properties: "Name= Type* Value* DataType Description> Tier> AllowedPattern> Policies> Tags:object",
    },
    Type {
        name: "AWS::SQS::Queue",
        identifier: "QueueUrl",
        properties: "QueueUrl! Arn! QueueName= FifoQueue:boolean= DelaySeconds:integer VisibilityTimeout:integer \
            MaximumMessageSize:integer MessageRetentionPeriod:integer ReceiveMessageWaitTimeSeconds:integer \
            SqsManagedSseEnabled:boolean ContentBasedDeduplication:boolean KmsMasterKeyId RedrivePolicy:object Tags:tags",
    },
    Type {
        name: "AWS::IAM::Role",
        identifier: "RoleName",
        properties: "RoleName= Path= Arn! RoleId! AssumeRolePolicyDocument:object* Description MaxSessionDuration:integer \
            ManagedPolicyArns:array Policies:array Tags:tags",
    },
    Type {
        name: "AWS::SNS::Topic",
        identifier: "TopicArn",
        properties: "TopicArn! TopicName= FifoTopic:boolean= DisplayName KmsMasterKeyId Tags:tags",
    },
    Type {
        name: "AWS::SecretsManager::Secret",
        identifier: "Id",
        properties: "Id! Name= Description KmsKeyId SecretString> GenerateSecretString:object> Tags:tags",
    },
    Type {
        name: "AWS::S3::Bucket",
        identifier: "BucketName",
        properties: "BucketName= Arn! DomainName! RegionalDomainName! AccessControl> VersioningConfiguration:object \
            PublicAccessBlockConfiguration:object BucketEncryption:object LifecycleConfiguration:object Tags:tags",
    },
];

pub struct Property {
    pub name: &'static str,
    /// A JSON Schema type, or `tags` for a list of keys and values.
    pub kind: &'static str,
    marks: &'static str,
}

pub const READ_ONLY: char = '!';
pub const CREATE_ONLY: char = '=';
pub const WRITE_ONLY: char = '>';
pub const REQUIRED: char = '*';

impl Type {
    pub fn named(name: &str) -> Outcome<&'static Self> {
        let missing = || {
            Refusal::bad(
                "TypeNotFoundException",
                format!("The type '{name}' cannot be found."),
            )
        };
        TYPES
            .iter()
            .find(|found| found.name == name)
            .ok_or_else(missing)
    }

    pub fn properties(&self) -> impl Iterator<Item = Property> + use<> {
        self.properties.split_whitespace().map(|text| {
            let (plain, marks) = text.split_at(
                text.trim_end_matches([READ_ONLY, CREATE_ONLY, WRITE_ONLY, REQUIRED])
                    .len(),
            );
            let (name, kind) = plain.split_once(':').unwrap_or((plain, "string"));
            Property { name, kind, marks }
        })
    }

    /// The names of the properties with this mark.
    pub fn marked(&self, mark: char) -> Vec<&'static str> {
        self.properties()
            .filter(|property| property.marks.contains(mark))
            .map(|property| property.name)
            .collect()
    }

    fn schema(&self) -> Value {
        let pointers = |mark| -> Value {
            self.marked(mark)
                .iter()
                .map(|name| format!("/properties/{name}"))
                .collect()
        };
        let text = json!({"type": "string"});
        let mut schema = json!({
            "typeName": self.name, "additionalProperties": false, "required": self.marked(REQUIRED),
            "primaryIdentifier": [format!("/properties/{}", self.identifier)],
            "readOnlyProperties": pointers(READ_ONLY), "createOnlyProperties": pointers(CREATE_ONLY),
            "writeOnlyProperties": pointers(WRITE_ONLY),
            "tagging": {"taggable": true, "tagOnCreate": true, "tagUpdatable": true, "tagProperty": "/properties/Tags"},
            "definitions": {"Tag": {
                "type": "object", "additionalProperties": false, "required": ["Key", "Value"], "properties": {"Key": text, "Value": text},
            }},
        });
        for handler in ["create", "read", "update", "delete", "list"] {
            schema.set(&format!("handlers.{handler}.permissions"), json!([]));
        }
        for Property { name, kind, .. } in self.properties() {
            let described = match kind {
                "tags" => {
                    json!({"type": "array", "insertionOrder": false, "items": {"$ref": "#/definitions/Tag"}})
                }
                _ => json!({"type": kind}),
            };
            schema.set(&format!("properties.{name}"), described);
        }
        schema
    }
}

/// CloudFormation's DescribeType.
pub fn describe(name: &str) -> Outcome<Value> {
    let found = Type::named(name).map_err(|refusal| Refusal {
        status: 404,
        ..refusal
    })?;
    Ok(
        json!({"Type": "RESOURCE", "TypeName": name, "ProvisioningType": "FULLY_MUTABLE", "Schema": found.schema().to_string()}),
    )
}
