//! Small discovery documents, made from the table of services.

use serde_json::{Value, json};

use super::compute::NEVER_PATCHED;
use super::services::{SERVICES, Service, Style, schema};
use crate::json::Json;
use crate::wire::{Outcome, Refusal, Reply, Request};

pub fn answer(request: &Request) -> Option<Outcome> {
    let (api, version) = match request.parts()[..] {
        ["discovery", "v1", "apis", api, version, "rest"] => (api, version),
        // The other form names its API only in the host, which one origin cannot tell apart.
        ["discovery" | "$discovery", ..] => ("", ""),
        _ => return None,
    };
    let missing = || Refusal::new(404, "NOT_FOUND", "Requested entity was not found.");
    Some(
        document(api, version)
            .map(|document| Reply::json(200, &document))
            .ok_or_else(missing),
    )
}

fn document(api: &str, version: &str) -> Option<Value> {
    let services = SERVICES
        .iter()
        .filter(|it| (it.api, it.version()) == (api, version));
    let own_path = matches!(
        services.clone().next()?.style,
        Style::Compute | Style::Storage
    );
    let root = format!("https://{api}.googleapis.com/");
    let path = if own_path {
        format!("{api}/v1/")
    } else {
        String::new()
    };
    let mut document = json!({
        "kind": "discovery#restDescription", "discoveryVersion": "v1", "id": format!("{api}:{version}"), "name": api,
        "version": version, "revision": "sandbox", "protocol": "rest", "baseUrl": format!("{root}{path}"),
        "rootUrl": root, "servicePath": path, "parameters": {}, "schemas": {}, "resources": {},
    });
    for service in services {
        let mut builder = Builder {
            service,
            document: &mut document,
        };
        builder
            .document
            .set(&format!("schemas.{}", service.schema), service.describe());
        match service.style {
            Style::Compute => builder.compute(),
            Style::Storage => builder.storage(),
            Style::PubSub | Style::Aip | Style::AipLongRunning | Style::Numbered => builder.aip(),
            Style::Gke => builder.gke(),
            Style::Switched => builder.switched(),
        }
    }
    Some(document)
}

struct Builder<'a> {
    service: &'a Service,
    document: &'a mut Value,
}

impl Builder<'_> {
    fn schema(&mut self, id: &str, fields: &str) {
        self.document
            .set(&format!("schemas.{id}"), schema(id, fields));
    }

    /// `call` is the HTTP method, then what follows the collection's path, then the query's parameters.
    fn method(
        &mut self,
        name: &str,
        call: (&str, &str, &str),
        request: Option<&str>,
        response: Option<&str>,
    ) {
        let Service {
            api, style, path, ..
        } = self.service;
        let (verb, suffix, query) = call;
        let mut resources: Vec<&str> = match style {
            Style::Storage => vec!["buckets"],
            Style::Compute if path.ends_with("global/addresses") => vec!["globalAddresses"],
            Style::Compute => vec![self.service.collection()],
            _ => path.split('/').step_by(2).collect(),
        };
        let (child, name) = name.split_once('.').unwrap_or(("", name));
        resources.extend((!child.is_empty()).then_some(child));
        let version = if matches!(style, Style::Compute | Style::Storage) {
            String::new()
        } else {
            format!("{}/", self.service.version())
        };
        let path = format!("{version}{path}{suffix}");
        let order: Vec<&str> = path.split(['{', '}']).skip(1).step_by(2).collect();
        let reference = |schema: &str| json!({"$ref": schema});
        let mut method = json!({
            "id": format!("{api}.{}.{name}", resources.join(".")), "httpMethod": verb, "path": path, "flatPath": path,
            "parameterOrder": order, "parameters": {}, "request": request.map(reference), "response": response.map(reference),
            "scopes": ["https://www.googleapis.com/auth/cloud-platform"],
        });
        method.prune(&Value::is_null);
        for name in order {
            method.set(
                &format!("parameters.{name}"),
                json!({"location": "path", "required": true, "type": "string"}),
            );
        }
        for name in query.split_whitespace() {
            let parameter =
                json!({"location": "query", "required": name == "project", "type": "string"});
            method["parameters"].insert(name, parameter);
        }
        self.document.set(
            &format!("resources.{}.methods.{name}", resources.join(".resources.")),
            method,
        );
    }

    fn reads(&mut self, member: &str, items: &str, paging: &str) {
        let schema = self.service.schema;
        let list = format!("{schema}List");
        self.schema(&list, &format!("{items}[]:{schema} nextPageToken"));
        self.method("get", ("GET", member, ""), None, Some(schema));
        self.method("list", ("GET", "", paging), None, Some(&list));
    }

    fn compute(&mut self) {
        let (schema, collection, operation) = (
            self.service.schema,
            self.service.collection(),
            Some("Operation"),
        );
        let member = format!("/{{{}}}", schema.to_lowercase());
        self.schema("Operation", "kind! id:uint64! name! status! selfLink! targetLink! operationType! progress:int32! error:any!");
        self.reads(&member, "items", "filter maxResults pageToken");
        self.method("insert", ("POST", "", "requestId"), Some(schema), operation);
        self.method("delete", ("DELETE", &member, "requestId"), None, operation);
        if !NEVER_PATCHED.contains(&collection) {
            self.method(
                "patch",
                ("PATCH", &member, "requestId"),
                Some(schema),
                operation,
            );
        }
        let verbs: &[(&str, &str)] = match collection {
            "addresses" => &[("setLabels", "labels:map labelFingerprint:byte")],
            "networks" => &[("switchToCustomMode", "")],
            "subnetworks" => &[
                ("expandIpCidrRange", "ipCidrRange"),
                ("setPrivateIpGoogleAccess", "privateIpGoogleAccess:boolean"),
            ],
            _ => &[],
        };
        for (verb, fields) in verbs {
            let request = format!("{schema}_{verb}Request");
            self.schema(&request, fields);
            // The global `setLabels` is the one call that cannot be marked as a repeat.
            let query = if self.service.path.ends_with("global/addresses") {
                ""
            } else {
                "requestId"
            };
            let request = (!fields.is_empty()).then_some(request.as_str());
            self.method(
                verb,
                ("POST", &format!("{member}/{verb}"), query),
                request,
                operation,
            );
        }
    }

    /// Each call is as for [`Self::method`].
    fn iam(&mut self, get: (&str, &str, &str), set: (&str, &str, &str), request: &str) {
        self.schema(
            "Policy",
            "version:int32 etag:byte bindings[].role bindings[].members[] bindings[].condition:any",
        );
        self.method("getIamPolicy", get, None, Some("Policy"));
        self.method("setIamPolicy", set, Some(request), Some("Policy"));
    }

    fn storage(&mut self) {
        let (bucket, iam) = (Some(self.service.schema), "/{bucket}/iam");
        let get = ("GET", iam, "optionsRequestedPolicyVersion");
        self.iam(get, ("PUT", iam, ""), "Policy");
        self.reads("/{bucket}", "items", "project maxResults pageToken");
        self.method("insert", ("POST", "", "project"), bucket, bucket);
        self.method(
            "patch",
            ("PATCH", "/{bucket}", "ifMetagenerationMatch"),
            bucket,
            bucket,
        );
        self.method(
            "delete",
            ("DELETE", "/{bucket}", "ifMetagenerationMatch"),
            None,
            None,
        );
    }

    fn gke(&mut self) {
        let (member, operation) = ("/{clustersId}", Some("Operation"));
        self.reads(member, "clusters", "");
        self.schema("Operation", "name! operationType! status!");
        self.schema(
            "ClusterUpdate",
            "etag desiredReleaseChannel.channel desiredWorkloadIdentityConfig.workloadPool",
        );
        self.method("delete", ("DELETE", member, ""), None, operation);
        let labels = format!("{member}:setResourceLabels");
        for (name, verb, path, fields) in [
            ("create", "POST", "", "cluster:Cluster"),
            ("update", "PUT", member, "update:ClusterUpdate"),
            (
                "setResourceLabels",
                "POST",
                &labels,
                "resourceLabels:map labelFingerprint",
            ),
        ] {
            let request = format!("{name}Request");
            self.schema(&request, fields);
            self.method(name, (verb, path, ""), Some(&request), operation);
        }
    }

    fn switched(&mut self) {
        self.reads("/{servicesId}", "services", "pageSize pageToken");
        self.schema("Empty", "");
        for verb in ["enable", "disable"] {
            let path = format!("/{{servicesId}}:{verb}");
            self.method(verb, ("POST", &path, ""), Some("Empty"), None);
        }
    }

    fn aip(&mut self) {
        let (schema, collection) = (self.service.schema, self.service.collection());
        let (member, singular) = (format!("/{{{collection}Id}}"), schema.to_lowercase());
        self.reads(&member, collection, "pageSize pageToken");
        self.schema("Empty", "");
        let (mut written, mut deleted) = (Some(schema), Some("Empty"));
        if self.service.style == Style::AipLongRunning {
            self.schema(
                "Operation",
                "name done:boolean error:any metadata:any response:any",
            );
            (written, deleted) = (Some("Operation"), Some("Operation"));
        }
        if self.service.style == Style::PubSub {
            let update = format!("Update{schema}Request");
            self.schema(
                &update,
                &format!("{singular}:{schema} updateMask:google-fieldmask"),
            );
            self.method("create", ("PUT", &member, ""), Some(schema), written);
            self.method("patch", ("PATCH", &member, ""), Some(&update), written);
        } else {
            let id = (self.service.style != Style::Numbered).then(|| format!("{singular}Id"));
            let create = ("POST", "", id.as_deref().unwrap_or_default());
            self.method("create", create, Some(schema), written);
            self.method(
                "patch",
                ("PATCH", &member, "updateMask"),
                Some(schema),
                written,
            );
        }
        let guard = if self.service.style == Style::Aip {
            "etag"
        } else {
            ""
        };
        self.method("delete", ("DELETE", &member, guard), None, deleted);
        if matches!(self.service.style, Style::PubSub | Style::Aip) {
            let [get, set] = ["get", "set"].map(|verb| format!("{member}:{verb}IamPolicy"));
            self.schema("SetIamPolicyRequest", "policy:Policy");
            let get = ("GET", &*get, "options.requestedPolicyVersion");
            self.iam(get, ("POST", &set, ""), "SetIamPolicyRequest");
        }
        if collection == "secrets" {
            let (add, access) = (
                format!("{member}:addVersion"),
                format!("{member}/versions/{{versionsId}}:access"),
            );
            self.schema("SecretVersion", "name! payload.data:byte");
            let version = Some("SecretVersion");
            self.method("addVersion", ("POST", &add, ""), version, version);
            self.method("versions.access", ("GET", &access, ""), None, version);
        }
    }
}
