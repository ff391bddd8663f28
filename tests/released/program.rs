//! Uses every public item of version 0.1.0, with the types and traits that it had.

use std::fmt::{Debug, Display};
use std::path::Path;
use std::process::ExitCode;

use cloudbare::{Action, Definitions, Error, Failure, Flow, Options, Plan, Report, Resource, Traffic};
use serde::Serialize;
use serde_json::{Value, json};

const FIREWALL: &str = "{kind: aws.security_group, name: '{{ name }}', rules: [{ports: '{{ port }}', cidr_ip: 0.0.0.0/0}]}";
const ABSENT_DEFAULT_GROUP: &str = "{kind: aws.security_group, name: default, state: absent}";

/// `definitions` is the folder beside this file, and `sandbox` a copy of the other one.
pub async fn run(definitions: &Path, sandbox: &Path) -> Result<(), Error> {
    has_the_traits();
    let _: fn() -> ExitCode = cloudbare::main;
    // A profile cannot be used with the sandbox, which reads no credentials.
    let _: Options = Options::default().profile("reader");
    let options = Options::default()
        .subscription("00000000-0000-0000-0000-000000000000")
        .project(String::from("sandbox"))
        .region("us-east-1")
        .show_secrets()
        .sandbox(sandbox);

    let loaded: Definitions = Definitions::load([definitions])?;
    let report: Report = loaded.plan(&options).await?.report();
    assert!(!report.changed && !report.failed, "{report:#?}");

    let firewall = Definitions::parse(FIREWALL)?;
    let plan: Plan = firewall.plan(&options.clone().var("name", "ssh").var("port", 22)).await?;
    reads_a_create(plan.report());
    reads_a_create(plan.apply().await);

    let refused = Definitions::parse(ABSENT_DEFAULT_GROUP)?.plan(&options).await?.apply().await;
    assert!(refused.failed, "{refused:#?}");
    reads_a_failure(refused.resources[0].error.clone().unwrap());

    let error: Error = Definitions::parse("{unclosed").unwrap_err();
    assert!(error.to_string().starts_with("text:"), "{error}");
    reads_a_failure(Failure::from(&error));
    Ok(())
}

fn reads_a_create(report: Report) {
    assert_eq!(json!(report)["resources"][0]["action"], "create");
    let Report { changed, failed, resources, errors, .. } = report;
    let (changed, failed, resources, errors): (bool, bool, Vec<Resource>, Vec<Failure>) = (changed, failed, resources, errors);
    assert!(changed && !failed && errors.is_empty());

    let resource = resources[0].clone();
    let _: [&String; 4] = [&resource.kind, &resource.address, &resource.name, &resource.diff];
    let _: [&Vec<String>; 2] = [&resource.warnings, &resource.notes];
    let _: &Value = &resource.response;
    assert_eq!((&*resource.kind, &*resource.name), ("aws.security_group", "ssh"));
    assert_eq!([resource.register, resource.async_url], [None::<String>, None]);
    assert_eq!(word(resource.action), "create");
    assert!(resource.changed && !resource.failed && resource.error.is_none());
    assert!(resource.diff.contains("0.0.0.0/0"));

    let traffic: Traffic = resource.traffic.unwrap();
    assert_ne!(traffic, Traffic::default());
    let _: (&Vec<Flow>, &Vec<String>) = (&traffic.closed, &traffic.caveats);
    let flow: Flow = traffic.opened.into_iter().find(|flow| flow.direction == "inbound").unwrap();
    assert_eq!([flow.service, flow.peer], [String::from("tcp:22"), String::from("0.0.0.0/0")]);
    assert_eq!((flow.detail, flow.internet), (None::<String>, true));
}

fn reads_a_failure(failure: Failure) {
    let _: Option<u16> = failure.status;
    let _: [Option<String>; 3] = [failure.code, failure.request_id, failure.hint];
    let (message, location): (String, Option<String>) = (failure.message, failure.location);
    assert!(!message.is_empty() && location.unwrap().starts_with("text:"));
}

fn word(action: Action) -> &'static str {
    match action {
        Action::Create => "create",
        Action::Update => "update",
        Action::Replace => "replace",
        Action::Delete => "delete",
        Action::Post => "post",
        Action::Read => "read",
        Action::None => "none",
        Action::Skipped => "skipped",
        _ => "newer",
    }
}

fn has_the_traits() {
    fn shared<T: Clone + Send + Sync + 'static>() {}
    fn data<T: Debug + Clone + Serialize + Send + Sync>() {}
    fn comparable<T: Default + PartialEq>() {}
    fn small<T: Copy + Eq>() {}
    fn printable<T: Debug>() {}
    fn error<T: std::error::Error + Display>() {}
    fn sendable<T: Send>() {}

    shared::<Definitions>();
    printable::<Definitions>();
    shared::<Options>();
    sendable::<Plan>();
    shared::<Error>();
    error::<Error>();
    data::<Report>();
    data::<Resource>();
    data::<Action>();
    data::<Traffic>();
    data::<Flow>();
    data::<Failure>();
    comparable::<Action>();
    comparable::<Traffic>();
    comparable::<Flow>();
    small::<Action>();
    assert!(Report::default().resources.is_empty());
    assert_eq!(Resource::default().action, Action::None);
}

/// Compiles only while planning and applying can move to another thread.
pub fn spawn(definitions: Definitions, options: Options) -> tokio::task::JoinHandle<Result<Report, Error>> {
    tokio::spawn(async move { Ok(definitions.plan(&options).await?.apply().await) })
}
