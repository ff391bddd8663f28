//! The model on its own. `tests/suite/firewall` holds it against packet-by-packet evaluators.

use serde_json::json;

use super::*;
use crate::engine::Verdict;

fn peers(text: &str) -> Peers {
    let (mut addresses, mut symbols) = (Vec::new(), Vec::new());
    for word in text.split(',') {
        match (Addresses::parse(word, &mut Vec::new()), word) {
            (Ok(set), _) => addresses.push(set),
            (_, "VirtualNetwork") => symbols.push(Symbol::new(SymbolKind::Network, word)),
            (_, "pl-1") => symbols.push(Symbol::new(SymbolKind::List, word)),
            _ => symbols.push(Symbol::new(SymbolKind::Group, word)),
        }
    }
    Peers::new(addresses.into_iter().collect(), symbols)
}

/// Inbound rules written as `allow SERVICES PEERS [TARGETS]`.
fn rules(lines: &[&str]) -> Ruleset {
    Ruleset::new(lines.iter().map(|line| {
        let words: Vec<&str> = line.split(' ').collect();
        let access = match words[0] {
            "allow" => Access::Allow,
            _ => Access::Deny,
        };
        let services = words[1].parse().unwrap();
        let label = format!("`{line}`");
        Rule {
            targets: peers(words.get(3).unwrap_or(&"any")),
            ..Rule::new(label, Direction::Inbound, access, services, peers(words[2]))
        }
    }))
}

fn change(before: &[&str], after: &[&str]) -> Vec<String> {
    let change = Change::between(&rules(before), &rules(after));
    let opened = change.opened.iter().map(|flow| format!("opens {flow}"));
    let closed = change.closed.iter().map(|flow| format!("closes {flow}"));
    opened.chain(closed).collect()
}

fn expect(lines: &[&str], expectation: serde_json::Value) -> Result<(), String> {
    let expectation: Expectation = serde_json::from_value(expectation).unwrap();
    expectation.check(&rules(lines))
}

#[test]
fn services_read_as_users_type_them() {
    for (written, meant) in [
        ("tcp:443,80", "tcp:80,443"),
        (
            " TCP : 80 , 81-90 ; Udp:25-1;icmp;",
            "icmp tcp:80-90 udp:1-25",
        ),
        ("tcp:80,tcp:443,icmp", "icmp tcp:80,443"),
        ("6:22", "tcp:22"),
        ("tcp:0-65535", "tcp"),
        ("58", "icmpv6"),
        ("ip:22", "ip:22"),
        ("icmp:8,3/4,9-11", "icmp:3/4,8-11"),
        ("-1", "all"),
    ] {
        assert_eq!(written.parse::<Services>().unwrap().to_string(), meant);
    }
}

#[test]
fn unclear_services_are_refused_with_the_reason() {
    for (written, reason) in [
        ("22", "tcp:22"),
        ("443", "tcp:443"),
        ("tcp,47", "needs a protocol"),
        ("tcp:", "not a port"),
        ("tcp:65536", "not a port"),
        ("tcp:-1", "not a port"),
        ("esp:500", "has no ports"),
        ("all:22", "has no ports"),
        ("icmp:256", "not an ICMP message"),
        ("tpc:22", "not a protocol"),
        (";", "empty"),
    ] {
        let error = written.parse::<Services>().unwrap_err();
        assert!(error.contains(reason), "{written}: {error}");
    }
}

#[test]
fn networks_lose_host_bits_with_a_warning_and_bad_ones_are_refused() {
    let mut warnings = Vec::new();
    let mut read = |text| Addresses::parse(text, &mut warnings).map(|set| set.to_string());
    assert_eq!(read("10.0.0.1/8").unwrap(), "10.0.0.0/8");
    assert_eq!(read(" 1.1.1.1 ").unwrap(), "1.1.1.1/32");
    assert_eq!(read("2001:DB8:0::/32").unwrap(), "2001:db8::/32");
    assert_eq!(read("Internet").unwrap(), "internet");
    for bad in [
        "10.0.0.0/33",
        "10.0.0/24",
        "010.0.0.0/8",
        "10.0.0.0/",
        "::/+1",
        "",
    ] {
        assert!(read(bad).is_err(), "{bad}");
    }
    assert_eq!(
        warnings,
        ["10.0.0.1/8 has host bits set and is read as 10.0.0.0/8"]
    );
}

#[test]
fn random_text_never_panics_a_parser_and_what_parses_reads_back() {
    let pieces =
        "tcp udp icmp ip all * : :: , ; - / . 0 1 3 22 58 128 255 256 65535 65536 ffff é 10.0.0.1";
    let pieces: Vec<&str> = pieces.split(' ').chain([" "]).collect();
    let mut random = fastrand::Rng::with_seed(1);
    let mut parsed = [0, 0];
    for _ in 0..40_000 {
        let text: String = (0..random.usize(1..7))
            .map(|_| pieces[random.usize(..pieces.len())])
            .collect();
        if let Ok(services) = text.parse::<Services>() {
            assert_eq!(Services::parse(&services.words()), Ok(services), "{text}");
            parsed[0] += 1;
        }
        if let Ok(addresses) = Addresses::parse(&text, &mut Vec::new()) {
            assert_eq!(
                Addresses::from_iter(addresses.networks()),
                addresses,
                "{text}"
            );
            parsed[1] += 1;
        }
    }
    assert!(parsed.iter().all(|count| *count > 300), "{parsed:?}");
}

#[test]
fn a_change_is_told_in_few_lines() {
    let cases: &[(&[&str], &[&str], &[&str])] = &[
        (
            &["allow tcp:22 10.0.0.0/24"],
            &["allow tcp:22 10.0.0.0/23"],
            &["opens tcp:22 from 10.0.1.0/24"],
        ),
        (
            &["allow tcp:22 10.0.0.0/23"],
            &["allow tcp:22 10.0.0.0/24", "allow tcp:22 10.0.1.0/24"],
            &[],
        ),
        (
            &[],
            &["deny tcp:22 10.9.0.0/16", "allow tcp:22,80 10.0.0.0/8"],
            &[
                "opens tcp:22 from 10.0.0.0/8 except 10.9.0.0/16",
                "opens tcp:80 from 10.0.0.0/8",
            ],
        ),
        (
            &["allow all any"],
            &["allow tcp:443 any"],
            &["closes all except tcp:443 from any"],
        ),
        (
            &[],
            &["allow tcp:22 10.0.0.0/8", "allow tcp:22 sg-1"],
            &["opens tcp:22 from 10.0.0.0/8, sg-1"],
        ),
        (
            &["allow tcp any"],
            &["allow tcp any", "allow tcp:22 sg-1"],
            &[],
        ),
        (
            &["deny tcp:22 10.9.0.0/16", "allow all VirtualNetwork"],
            &["allow all VirtualNetwork"],
            &["opens tcp:22 from 10.9.0.0/16 in VirtualNetwork"],
        ),
        (
            &["allow all VirtualNetwork"],
            &["allow tcp:22 asg:web", "allow all VirtualNetwork"],
            &[],
        ),
        (
            &["allow tcp:80 0.0.0.0/0 tag:web"],
            &[
                "deny all 0.0.0.0/0 tag:bad",
                "allow tcp:80 0.0.0.0/0 tag:web",
            ],
            &["closes tcp:80 from 0.0.0.0/0 on tag:bad and tag:web"],
        ),
        (
            &["allow icmp 0.0.0.0/0", "allow icmp sg-1"],
            &["allow icmp 0.0.0.0/0"],
            &[],
        ),
        (
            &["allow icmp 10.0.0.0/8"],
            &["allow icmp:8 10.0.0.0/8"],
            &["closes icmp:0-7,9-255 from 10.0.0.0/8"],
        ),
    ];
    for (before, after, lines) in cases {
        assert_eq!(change(before, after), *lines, "{before:?} to {after:?}");
    }
}

#[test]
fn only_the_public_at_large_counts_as_the_internet() {
    for (peer, wide) in [
        ("0.0.0.0/0", true),
        ("::/0", true),
        ("128.0.0.0/1", true),
        ("203.0.113.0/24", false),
        ("10.0.0.0/8", false),
    ] {
        let after = rules(&[&format!("allow tcp:22 {peer}")]);
        let opened = Change::between(&rules(&[]), &after).opened;
        assert_eq!(opened[0].is_from_internet(), wide, "{peer}");
    }
}

#[test]
fn a_gap_is_found_even_when_it_takes_a_machine_in_two_groups() {
    let gap = |before: &[&str], during: &[&str], after: &[&str]| {
        let everything = Rule::fallback("", Direction::Inbound, Access::Deny);
        Gap::find_within(&rules(before), &rules(during), &rules(after), [&everything])
            .map(|gap| gap.to_string())
    };
    let (narrow, wide) = ("allow tcp:22 10.0.0.0/24", "allow tcp:22 10.0.0.0/16");
    assert_eq!(gap(&[narrow], &[narrow, wide], &[wide]), None);
    assert_eq!(
        gap(&[narrow], &[], &[wide]).unwrap(),
        "tcp:22 from 10.0.0.1 is allowed before and after the change, but would be denied in between"
    );
    assert!(gap(&[], &[wide], &["deny tcp:22 10.0.0.0/24", wide]).is_some());
    let found = gap(&["allow tcp:22 sg-1"], &[], &["allow tcp:22 sg-2"]).unwrap();
    assert!(found.contains("in sg-1 and sg-2"), "{found}");
}

#[test]
fn a_broken_expectation_names_the_rule_and_a_packet() {
    let no_ssh = json!({"deny": "tcp:22", "from": "internet"});
    assert_eq!(
        expect(&["allow tcp:22 10.0.0.0/8,sg-1"], no_ssh.clone()),
        Ok(())
    );
    assert_eq!(
        expect(&["allow tcp:20-25 0.0.0.0/0"], no_ssh.clone()).unwrap_err(),
        "expectation `deny tcp:22 from internet` does not hold: tcp:22 from 203.0.113.1 is allowed by \
         `allow tcp:20-25 0.0.0.0/0`"
    );
    let undecided = expect(&["allow tcp:22 pl-1"], no_ssh).unwrap_err();
    assert!(undecided.contains("cannot be decided"), "{undecided}");
    let typo = expect(&[], json!({"deny": "tcp:22", "from": "intrnet"})).unwrap_err();
    assert!(typo.contains("\"intrnet\" is not an address"), "{typo}");
    let ping = json!({"allow": "icmp", "from": "any"});
    assert_eq!(
        expect(&["allow icmp 0.0.0.0/0", "allow 58 ::/0"], ping),
        Ok(())
    );
}

#[test]
fn explain_says_which_rule_decides_each_part() {
    let firewall = rules(&["deny tcp:22 10.9.0.0/16", "allow tcp:22 10.0.0.0/8"]);
    let ask = |peer: &str| {
        let question = Question::new(Direction::Inbound, &["tcp:22".into()], &[peer.into()]);
        firewall.explain(&question.unwrap()).unwrap()
    };
    assert_eq!(ask("10.1.2.3").verdict(), Verdict::Allowed);
    assert_eq!(ask("internet").verdict(), Verdict::Denied);
    assert_eq!(ask("10.8.0.0/15").verdict(), Verdict::Partly);
    assert_eq!(
        ask("10.8.0.0/15").reasons(),
        [
            "tcp:22 from 10.9.0.0/16 is denied by `deny tcp:22 10.9.0.0/16`",
            "tcp:22 from 10.8.0.0/16 is allowed by `allow tcp:22 10.0.0.0/8`",
        ]
    );
}

#[test]
fn shadowed_and_exposed_rules_get_warnings() {
    let halves = [
        "deny tcp 10.0.0.0/9",
        "deny tcp 10.128.0.0/9",
        "allow tcp:80 10.0.0.0/8",
    ];
    assert_eq!(
        rules(&halves).warnings(),
        [
            "`allow tcp:80 10.0.0.0/8` can never match: it is shadowed by `deny tcp 10.0.0.0/9` and \
          `deny tcp 10.128.0.0/9`"
        ]
    );
    assert_eq!(
        rules(&["allow tcp:22,443,5432 ::/0"]).warnings(),
        ["`allow tcp:22,443,5432 ::/0` opens SSH (tcp:22), PostgreSQL (tcp:5432) to the internet"]
    );
    let guarded = ["deny tcp:22 internet", "allow tcp:22,443 any"];
    assert_eq!(rules(&guarded).warnings(), [""; 0]);
}
