//! The public Rust API: `plan` is `check`, and `Plan::apply` writes only what the plan's report showed.

use cloudbare::{Action, Definitions, Failure, Options, Plan, Report};
use serde_json::{Value, json};

use crate::support::Rig;

const GROUP: &str = "{group: shop, path: '', definition: {location: westeurope}}\n---\n";
const TABLE: &str = "/resourceGroups/shop/providers/Microsoft.Network/routeTables/web";

/// The route table `web`, an Azure type that has an etag. `keys` are the inside of a flow map.
fn table(tags: &str, keys: &str) -> String {
    format!(
        "{{group: shop, path: /providers/Microsoft.Network/routeTables/web, api_version: 2024-05-01, \
         definition: {{location: westeurope, tags: {{{tags}}}}}, {keys}}}\n---\n"
    )
}

/// A namespace, an action that lists its keys, and a parameter that holds one of them.
const KEY_COPY: &str = "\
{group: shop, path: /providers/Microsoft.ServiceBus/namespaces/bus, api_version: 2024-01-01,
 definition: {location: westeurope, sku: {name: Standard}}}
---
{group: shop, path: /providers/Microsoft.ServiceBus/namespaces/bus/authorizationRules/RootManageSharedAccessKey/listKeys,
 api_version: 2024-01-01, state: special-post, register: keys}
---
{kind: aws.resource, type: 'AWS::SSM::Parameter', definition: {Name: bus, Type: String, Value: '{{ keys.response.primaryKey }}'}}
";

fn security_group(port: u16) -> String {
    format!(
        "{{kind: aws.security_group, name: web, rules: [{{ports: {port}, cidr_ip: 10.0.0.0/8}}]}}\n---\n"
    )
}

async fn plan_with(yaml: &str, options: &Options) -> Plan {
    Definitions::parse(yaml)
        .unwrap()
        .plan(options)
        .await
        .unwrap()
}

async fn plan(yaml: &str) -> Plan {
    plan_with(yaml, &Options::default()).await
}

fn actions(report: &Report) -> Vec<Action> {
    report
        .resources
        .iter()
        .map(|resource| resource.action)
        .collect()
}

fn live_table(rig: &Rig) -> Value {
    rig.sandbox().azure("GET", TABLE, Value::Null).ok().json()
}

/// Compares with `check -o json`, on the same file, and gives the plan's report.
async fn assert_plan_is_check(rig: &Rig, yaml: &str) -> Report {
    let file = rig.write("main.yaml", yaml);
    rig.sandbox().take_requests();
    let definitions = Definitions::load([&file]).unwrap();
    let report = definitions
        .plan(&Options::default())
        .await
        .unwrap()
        .report();
    let checked = rig.run(&["check", "-o", "json", "-f", file.to_str().unwrap()]);
    // A cloud's error holds a new request id each time.
    let ids = regex_lite::Regex::new(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}").unwrap();
    let [planned, checked] = [json!(report), checked.json()]
        .map(|report| ids.replace_all(&report.to_string(), "ID").into_owned());
    assert_eq!(planned, checked);
    assert!(rig.sandbox().take_writes().is_empty());
    report
}

#[tokio::test]
async fn a_plan_is_what_check_shows_and_applying_it_leaves_nothing_to_do() {
    let Some(rig) = Rig::in_sealed_process() else {
        return;
    };
    let yaml = format!("{GROUP}{}{KEY_COPY}", security_group(443));
    let shown = assert_plan_is_check(&rig, &yaml).await;
    assert!(shown.changed && !shown.failed);

    let applied = plan(&yaml).await.apply().await;
    assert!(applied.changed && !applied.failed, "{applied:#?}");
    assert_eq!(actions(&applied), actions(&shown));
    assert!(!assert_plan_is_check(&rig, &yaml).await.changed);
}

#[tokio::test]
async fn a_plan_needs_no_more_permissions_than_check() {
    let Some(rig) = Rig::in_sealed_process() else {
        return;
    };
    let yaml = format!("{GROUP}{KEY_COPY}");
    rig.apply(&yaml).exits(0);
    let forbidden =
        json!({"matching": "listKeys", "status": 403, "code": "AuthorizationFailed", "times": 99});
    rig.sandbox().set_conditions(json!({"fail": [forbidden]}));
    assert!(!assert_plan_is_check(&rig, &yaml).await.failed);
}

#[tokio::test]
async fn a_plan_treats_an_until_that_does_not_hold_as_check_does() {
    let Some(rig) = Rig::in_sealed_process() else {
        return;
    };
    rig.apply(&(GROUP.to_owned() + &table("stage: new", "")))
        .exits(0);
    let yaml = table(
        "stage: new",
        "register: web, until: web.response.tags.stage == 'ready'",
    ) + "{kind: aws.security_group, name: web, description: '{{ web.response.tags.stage }}', rules: []}";
    assert_plan_is_check(&rig, &yaml).await;
}

#[tokio::test]
async fn apply_fails_rather_than_change_a_field_that_the_plan_did_not_show() {
    let Some(rig) = Rig::in_sealed_process() else {
        return;
    };
    rig.apply(&(GROUP.to_owned() + &table("shown: old, other: ours", "")))
        .exits(0);
    let plan = plan(&table("shown: new, other: ours", "")).await;
    let theirs = json!({"shown": "old", "other": "theirs"});
    rig.sandbox()
        .azure("PATCH", TABLE, json!({"tags": theirs}))
        .ok();

    let report = plan.apply().await;
    assert_eq!(live_table(&rig)["tags"], theirs);
    assert!(report.failed, "{report:#?}");
}

#[tokio::test]
async fn apply_fails_rather_than_replace_what_the_plan_showed_as_an_update() {
    let Some(rig) = Rig::in_sealed_process() else {
        return;
    };
    rig.apply(&(GROUP.to_owned() + &table("team: old", "")))
        .exits(0);
    let plan = plan(&table("team: new", "replace: true")).await;
    assert_eq!(actions(&plan.report()), [Action::Update]);
    rig.sandbox().azure("DELETE", TABLE, Value::Null).ok();
    rig.sandbox()
        .azure("PUT", TABLE, json!({"location": "northeurope"}))
        .ok();

    let report = plan.apply().await;
    assert_eq!(live_table(&rig)["location"], "northeurope");
    assert!(report.failed, "{report:#?}");
}

#[tokio::test]
async fn apply_fails_rather_than_revoke_a_rule_that_the_plan_did_not_show() {
    let Some(rig) = Rig::in_sealed_process() else {
        return;
    };
    rig.apply(&security_group(80)).exits(0);
    let plan = plan(&security_group(443)).await;
    let theirs = security_group(8443).replace("name: web", "name: web, purge_rules: false");
    rig.apply(&theirs).exits(0);

    let report = plan.apply().await;
    rig.check(&theirs).exits(0);
    assert!(report.failed, "{report:#?}");
}

#[tokio::test]
async fn apply_does_not_create_what_the_plan_showed_as_unchanged() {
    let Some(rig) = Rig::in_sealed_process() else {
        return;
    };
    const TOPIC: &str = "/v1/projects/sandbox/topics/orders";
    let yaml = |team: &str| {
        format!(
            "{GROUP}{}",
            table(&format!("team: {team}"), "register: web")
        ) + "{kind: gcp.resource, api: pubsub, path: topics/orders, depends_on: web, definition: {}}"
    };
    rig.apply(&yaml("old")).exits(0);
    let plan = plan(&yaml("new")).await;
    assert_eq!(
        actions(&plan.report()),
        [Action::None, Action::Update, Action::None]
    );
    rig.sandbox().gcp("DELETE", TOPIC, Value::Null).ok();

    plan.apply().await;
    assert_eq!(rig.sandbox().gcp("GET", TOPIC, Value::Null).status, 404);
}

#[tokio::test]
async fn a_refused_plan_writes_nothing() {
    let Some(rig) = Rig::in_sealed_process() else {
        return;
    };
    rig.apply(GROUP).exits(0);
    rig.sandbox().take_requests();
    let plan = plan(&(security_group(443) + &GROUP.replace("westeurope", "northeurope"))).await;
    assert!(plan.report().failed);
    let report = plan.apply().await;
    assert!(report.failed && !report.changed, "{report:#?}");
    assert!(rig.sandbox().take_writes().is_empty());
}

#[tokio::test]
async fn a_clouds_error_is_in_the_report_and_the_other_resources_are_written() {
    let Some(rig) = Rig::in_sealed_process() else {
        return;
    };
    let forbidden =
        json!({"cloud": "azure", "write": true, "status": 403, "code": "AuthorizationFailed"});
    rig.sandbox().set_conditions(json!({"fail": [forbidden]}));
    let report = plan(&(GROUP.to_owned() + &security_group(443)))
        .await
        .apply()
        .await;
    assert!(report.failed && report.resources[1].changed, "{report:#?}");
    let error = report.resources[0].error.as_ref().unwrap();
    assert_eq!(
        (error.status, error.code.as_deref()),
        (Some(403), Some("AuthorizationFailed"))
    );
}

#[tokio::test]
async fn a_mistake_in_a_document_is_an_error_before_any_request() {
    let Some(rig) = Rig::in_sealed_process() else {
        return;
    };
    let definitions = Definitions::parse("kind: aws.security_group\nname: '{{ nmae }}'").unwrap();
    let error = definitions
        .plan(&Options::default().var("name", "web"))
        .await
        .err()
        .unwrap();
    let failure = Failure::from(&error);
    assert!(failure.message.contains("nmae"), "{failure:?}");
    assert!(failure.location.unwrap().starts_with("text:2:"));
    assert!(rig.sandbox().take_requests().is_empty());
}

#[test]
fn a_missing_file_and_a_task_file_cannot_be_loaded() {
    let error = Definitions::load([Rig::new().path("missing.yaml")]).unwrap_err();
    assert!(error.to_string().contains("missing.yaml"), "{error}");
    let error = Definitions::parse("- geekq.azbare.resource: {group: shop, path: ''}").unwrap_err();
    assert!(error.to_string().contains("Ansible"), "{error}");
}

#[tokio::test]
async fn options_choose_the_account_of_documents_that_name_none() {
    let Some(rig) = Rig::in_sealed_process() else {
        return;
    };
    const SUBSCRIPTION: &str = "22222222-2222-2222-2222-222222222222";
    let options = Options::default()
        .subscription(SUBSCRIPTION)
        .project("other")
        .region("eu-west-1");
    let yaml = GROUP.to_owned()
        + &security_group(443)
        + "{kind: gcp.resource, api: pubsub, path: topics/orders, definition: {}}";
    let report = plan_with(&yaml, &options).await.apply().await;
    assert!(!report.failed, "{report:#?}");
    assert!(report.resources[0].address.contains(SUBSCRIPTION));
    assert!(report.resources[2].address.contains("/projects/other/"));
    let group = crate::ec2::find(&rig.sandbox().firewalls(), "web").unwrap();
    assert_eq!(group["region"], "eu-west-1");
}

#[tokio::test]
async fn a_secret_is_masked_unless_the_options_show_it() {
    let Some(_rig) = Rig::in_sealed_process() else {
        return;
    };
    let yaml = "{kind: aws.resource, type: 'AWS::SSM::Parameter', definition: {Name: db, Type: String, Value: '{{ password }}'}}";
    let options = Options::default().var("password", "correct-horse");
    let masked = plan_with(yaml, &options).await;
    for report in [masked.report(), masked.apply().await] {
        assert!(
            !format!("{report:?}").contains("correct-horse"),
            "{report:#?}"
        );
    }
    let shown = plan_with(yaml, &options.show_secrets()).await.report();
    assert_eq!(shown.resources[0].response["Value"], "correct-horse");
}

#[tokio::test]
async fn a_plan_holds_its_sandbox_folder_until_it_is_dropped_or_applied() {
    let Some(rig) = Rig::in_sealed_process() else {
        return;
    };
    let options = Options::default().sandbox(rig.path("clouds"));
    let check = || rig.run_on(GROUP, &["check", "--sandbox", "clouds"]);

    let plan = plan_with(GROUP, &options).await;
    check().exits(2).says("another process");
    drop(plan);
    check().exits(1);

    plan_with(GROUP, &options).await.apply().await;
    check().exits(0);
    assert!(rig.sandbox().take_requests().is_empty());
}
