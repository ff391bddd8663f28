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

#[test]
fn a_secret_is_masked_however_it_is_nested_or_embedded() {
    let secrets = Secrets::new(false);
    for document in [
        json!({"parameters": {"adminPassword": {"value": "MARKER"}}}),
        json!({"parameters": {"admin": {"type": "secureString", "defaultValue": "MARKER"}}}),
        json!({"secrets": {"db": "MARKER", "bus": {"value": "MARKER"}}}),
        json!({"connectionStrings": {"main": "MARKER"}}),
        json!({"apiKey": ["MARKER"]}),
        json!({"text": "Server=a;Password='it''s MARKER';Port=1"}),
        json!({"text": "Server=a; Pwd = \"a MARKER\""}),
        json!({"text": "Driver=a;PWD={a;MARKER}"}),
        json!({"text": "postgres://admin:MARKER@db.example/shop"}),
        json!({"fileUris": ["https://a.example/b?sig=MARKER-signed"]}),
    ] {
        let (masked, mut stored) = (secrets.mask_document(&document, &[]), document.clone());
        assert!(!masked.to_string().contains("MARKER"), "{masked}");
        assert!(!secrets.remove_from(&mut stored, &[]).is_empty());
        assert!(!stored.to_string().contains("MARKER"), "{stored}");
    }
    let ordinary = json!({
        "permissions": {"secrets": ["get"]},
        "secretKeyRef": {"secret": "db", "version": "1"},
        "secrets": [{"name": "db", "keyVaultUrl": "https://a.example/secrets/db"}],
        "url": "https://a.example:8443/@me",
    });
    assert_eq!(secrets.mask_document(&ordinary, &[]), ordinary);
}

#[test]
fn a_secret_is_masked_whichever_of_its_characters_a_server_escapes() {
    let secrets = Secrets::new(false);
    secrets.add("caf\u{e9}+a/b");
    for echo in [r"caf\u00e9+a/b", r"caf\u00E9\u002Ba\/b"] {
        assert_eq!(
            secrets.mask_message(&format!("bad {echo}.")),
            "bad (secret)."
        );
    }
    assert_eq!(secrets.mask_message(r"a\u000ab"), r"a\u000ab");
}
