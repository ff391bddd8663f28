use serde_json::json;

use super::*;

#[test]
fn secret_fields_are_masked_and_ordinary_ones_are_not() {
    let ordinary = json!({
        "tags": {"key": "a", "password": "rotate"},
        "publicKey": "ssh-ed25519 AAAA",
        "keyVaultId": "/subscriptions/s/vaults/v",
        "disablePassword": true,
        "appSettings": [{"name": "MODE", "value": "fast"}],
    });
    let secrets = Secrets::new(false);
    assert_eq!(secrets.mask_document(&ordinary, &[]), ordinary);
    let document = json!({
        "adminPassword": "hunter2",
        "secrets": [{"name": "db", "value": "x"}],
        "appSettings": [{"name": "DB_PASSWORD", "value": "y"}, {"name": "BUS", "value": "Endpoint=e;SharedAccessKey=abc="}],
        "disks": [{"seed": {"a": 1}}],
    });
    let masked = json!({
        "adminPassword": MASK,
        "secrets": [{"name": "db", "value": MASK}],
        "appSettings": [{"name": "DB_PASSWORD", "value": MASK}, {"name": "BUS", "value": "Endpoint=e;SharedAccessKey=(secret)"}],
        "disks": [{"seed": MASK}],
    });
    assert_eq!(
        secrets.mask_document(&document, &["disks.*.seed".into()]),
        masked
    );
}

#[test]
fn a_changed_secret_shows_as_changed_and_hides_the_value_that_it_replaces() {
    let secrets = Secrets::new(false);
    secrets.add("new-key-value");
    let before = json!({"note": "old-key-value", "password": "same"});
    let after = json!({"note": "new-key-value", "password": "same"});
    let masked = (
        json!({"note": MASK, "password": MASK}),
        json!({"note": CHANGED_MASK, "password": MASK}),
    );
    assert_eq!(secrets.mask_sides(&before, &after, &[]), masked);
}

#[test]
fn a_secret_is_masked_as_a_url_or_json_spells_it() {
    let secrets = Secrets::new(false);
    secrets.add("a/b+c\"d=");
    assert_eq!(
        secrets.mask_text(r#"x a%2Fb%2Bc%22d%3D "a/b+c\"d=""#),
        r#"x (secret) "(secret)""#
    );
    assert_eq!(
        secrets.mask_text("https://h/p?sv=1&sig=0123456789&x=1"),
        "https://h/p?sv=1&sig=(secret)&x=1"
    );
}

#[test]
fn a_secret_path_may_name_an_item_or_hold_a_dotted_key() {
    let document = json!({"env": [{"name": "DB", "value": "a"}, {"name": "MODE", "value": "b"}], "a.b": {"c": 1}, "d": [[1]]});
    let masked = json!({"env": [{"name": "DB", "value": MASK}, {"name": "MODE", "value": "b"}], "a.b": {"c": MASK}, "d": [MASK]});
    let paths = ["env[db].value", "a.b.c", "d[]"].map(String::from);
    assert_eq!(Secrets::new(false).mask_document(&document, &paths), masked);
}

#[test]
fn credentials_stay_masked_when_secrets_are_shown() {
    let secrets = Secrets::new(true);
    secrets.add("a secret");
    secrets.add_credential("the token");
    assert_eq!(
        secrets.mask_text("a secret, the token"),
        "a secret, (secret)"
    );
}
