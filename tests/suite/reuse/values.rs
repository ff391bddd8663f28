//! What a module sees, and what it gives back.

use serde_json::json;

use super::{GROUP, actions, app, identity, live, rig};

#[test]
fn variables_build_on_each_other_and_the_command_line_wins() {
    let rig = rig();
    let yaml = [
        GROUP,
        &identity("{{ prefix }}", "range: '{{ web }}'", ""),
        "- {kind: variables, values: {stage: '{{ env.UNSET }}', range: 10.0.0.0/16, prefix: 'shop-{{ stage }}'}}\n",
        "- {kind: variables, values: {web: '{{ range | cidrsubnet(8, 1) }}'}}\n",
    ];
    rig.write(
        "vars.yaml",
        "range: 10.7.0.0/16\nnote: 'a {{ b }}'\ntext: !unsafe '{{'",
    );
    rig.run_on(
        &yaml.concat(),
        &["apply", "--var", "stage=qa", "--vars", "vars.yaml"],
    )
    .exits(0)
    .says("vars.yaml:2:7: `note` holds `{{`")
    .says("`kind: variables`")
    .never_says("`text`");
    assert_eq!(live(&rig, "shop-qa")["tags"]["range"], "10.7.1.0/24");
}

#[test]
fn results_pass_into_between_and_out_of_nested_modules() {
    let rig = rig();
    let pair = app("with: {name: '{{ name }}-1', note: '{{ from.id }}'}, register: first")
        + &app(
            "with: {name: '{{ name }}-2', note: 'of {{ first.response.own.response.properties.clientId }}'}, register: second",
        );
    rig.write("pair.yaml", pair);
    let yaml = [
        GROUP,
        "- {kind: variables, values: {last: '{{ pairs.results[1].response.second.response.own.response }}'}}\n",
        &identity("end", "id: '{{ last.properties.clientId }}', all: \"{{ pairs.results | map(attribute='response.first.response.own.response.name') | join(' ') }}\"", ""),
        "- {kind: module, source: pair.yaml, loop: [a, b], register: pairs, \
         with: {name: '{{ item }}', from: {id: '{{ own.response.properties.clientId }}'}}}\n",
        &identity("start", "", "register: own"),
    ]
    .concat();
    let planned = rig.check_json(&yaml).exits(1).says("(known after apply)");
    assert_eq!(
        actions(&planned),
        "shop:create end:create a-1:create a-2:create b-1:create b-2:create start:create"
    );
    assert_eq!(planned.resources()[5]["register"], "pairs__1__second__own");
    rig.converge(&yaml);
    let id = |name| {
        live(&rig, name)["properties"]["clientId"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    assert_eq!(live(&rig, "b-1")["tags"]["note"], id("start"));
    assert_eq!(
        live(&rig, "b-2")["tags"]["note"],
        format!("of {}", id("b-1"))
    );
    assert_eq!(
        live(&rig, "end")["tags"],
        json!({"id": id("b-2"), "all": "a-1 b-1"})
    );
}

#[test]
fn a_module_sees_neither_the_variables_nor_the_results_outside_it() {
    let rig = rig();
    let tags = "a: \"{{ stage | default('unseen') }}\", b: \"{{ outer.response.name | default('unseen') }}\", \
                c: '{{ other }}-{{ given }}', d: '{{ subscription_id | length }}'";
    rig.write("inner.yaml", identity("inner", tags, ""));
    let yaml = [
        GROUP,
        "- {kind: variables, values: {stage: qa}}\n",
        &identity("outer", "", "register: outer"),
        &identity("other", "", "register: other"),
        "- {kind: module, source: inner.yaml, with: {other: mine, given: '{{ other.response.name ~ stage }}'}}\n",
    ];
    rig.apply(&yaml.concat()).exits(0);
    assert_eq!(
        live(&rig, "inner")["tags"],
        json!({"a": "unseen", "b": "unseen", "c": "mine-otherqa", "d": "36"})
    );
}

#[test]
fn a_later_module_loops_over_the_results_of_an_earlier_one() {
    let rig = rig();
    let yaml = [
        GROUP,
        &app("loop: [{name: a}, {name: b, note: given}], with: '{{ item }}', register: apps"),
        &app(
            "loop: '{{ apps.results }}', with: {name: '{{ item.response.own.response.name }}-twin', note: '{{ omit }}'}",
        ),
        &identity(
            "{{ item.own.response.name }}-copy",
            "",
            "loop: '{{ apps.response }}'",
        ),
    ];
    rig.converge(&yaml.concat());
    assert_eq!(live(&rig, "b")["tags"]["note"], "given");
    assert_eq!(live(&rig, "b-twin")["tags"]["note"], "none");
    assert!(live(&rig, "a-copy").is_object());
    rig.delete(&yaml.concat()).exits(0);
    assert!(live(&rig, "a-twin").is_null());
}

#[test]
fn when_and_depends_on_hold_for_every_document_of_a_module() {
    let rig = rig();
    let yaml = [
        GROUP,
        &app("with: {name: '{{ item }}'}, loop: [new, never], when: [yes, first is changed, item == 'new']"),
        &app("with: {name: after}, depends_on: first"),
        &app("with: {name: '{{ undefined }}'}, when: undefined is defined"),
        &app("with: {name: first}, register: first"),
    ]
    .concat();
    rig.check(&yaml).exits(1);
    rig.apply(&yaml).exits(0);
    let written = rig.sandbox().take_writes();
    let written = Vec::from_iter(written.iter().map(|it| it.path.rsplit('/').next().unwrap()));
    assert_eq!((written.len(), written[1]), (4, "first"));
    assert!(written.contains(&"new") && written.contains(&"after"));
    assert!(actions(&rig.apply_json(&yaml).exits(0)).contains("new:skipped"));
}

#[test]
fn a_file_is_read_beside_the_document_that_names_it_and_a_module_is_not_loaded_twice() {
    let rig = rig();
    rig.write("shop/note.txt", "outer {{ ID }}");
    rig.write("shop/modules/one/note.txt", "inner");
    let tags = "own: \"{{ file('note.txt') }}\", given: '{{ note }}'";
    rig.write("shop/modules/one/a.yaml", identity("{{ name }}", tags, ""));
    rig.write(
        "shop/modules/one/b.yaml",
        "- {kind: module, source: deeper, with: {word: deep}}",
    );
    rig.write(
        "shop/modules/one/deeper/c.yaml",
        identity("{{ word }}", "", ""),
    );
    let user = "- {kind: module, source: modules/one, \
                with: {name: one, note: \"{{ file('note.txt') | replace('ID', first.response.name) }}\"}}\n";
    rig.write(
        "shop/main.yaml",
        [GROUP, &identity("first", "", "register: first"), user].concat(),
    );
    let applied = rig.run(&["apply", "-f", "shop", "-o", "json"]).exits(0);
    assert_eq!(
        actions(&applied),
        "shop:create first:create one:create deep:create"
    );
    assert_eq!(
        live(&rig, "one")["tags"],
        json!({"own": "inner", "given": "outer {{ first }}"})
    );
}

#[test]
fn a_secret_stays_one_under_another_name() {
    let mut rig = rig();
    rig.env("DB_PASSWORD", "hunter2-hunter2");
    rig.write(
        "renames.yaml",
        app("with: {name: c, note: '{{ password }}'}"),
    );
    let yaml = [
        GROUP,
        &app("with: {name: a, note: '{{ env.DB_PASSWORD }}'}, register: a"),
        "- {kind: variables, values: {api_token: opensesame-42}}\n",
        &app("with: {name: b, note: '{{ api_token ~ a.response.own.response.properties.clientId }}'}"),
        "- {kind: module, source: renames.yaml, with: {password: '{{ a.response.own.response.properties.clientId }}-swordfish'}}\n",
    ]
    .concat();
    for command in [
        &["check", "--out", "plan"][..],
        &["apply", "-vv", "--undo", "undo"],
    ] {
        let outcome = rig.run_on(&yaml, command);
        assert!(outcome.code < 2, "{outcome}");
        outcome
            .never_says("hunter2")
            .never_says("opensesame")
            .never_says("swordfish");
    }
    let rendered = rig.run_on(&yaml, &["render"]).exits(0).stdout;
    let read = |name| std::fs::read_to_string(rig.path(name)).unwrap();
    for text in [rendered, read("plan"), read("undo")] {
        assert!(
            !text.contains("hunter2") && !text.contains("opensesame"),
            "{text}"
        );
    }
    assert_eq!(live(&rig, "a")["tags"]["note"], "hunter2-hunter2");
}
