//! A plain judge of single packets, and a relay that keeps what EC2 lists after every write.

use std::net::IpAddr;
use std::sync::{Arc, Mutex};

use roxmltree::{Document, Node};

use crate::support::{Answer, Mock, Response, Seen, send};

#[derive(Debug, Clone, PartialEq)]
pub struct Entry {
    pub egress: bool,
    pub number: u32,
    pub allows: bool,
    /// -1 is every protocol.
    pub protocol: i32,
    /// Ports, or ICMP types.
    pub range: (i32, i32),
    pub network: String,
}

#[derive(Debug, Clone, Default)]
pub struct Acl {
    pub subnets: Vec<String>,
    pub entries: Vec<Entry>,
}

#[derive(Debug, Clone, Copy)]
pub struct Packet {
    pub egress: bool,
    pub protocol: i32,
    pub port: i32,
    pub peer: IpAddr,
}

pub fn contains(network: &str, peer: IpAddr) -> bool {
    let (base, length) = network.split_once('/').unwrap();
    let differing = match (base.parse().unwrap(), peer) {
        (IpAddr::V4(base), IpAddr::V4(peer)) => (base.to_bits() ^ peer.to_bits()).leading_zeros(),
        (IpAddr::V6(base), IpAddr::V6(peer)) => (base.to_bits() ^ peer.to_bits()).leading_zeros(),
        _ => return false,
    };
    differing >= length.parse().unwrap()
}

impl Acl {
    pub fn allows(&self, packet: Packet) -> bool {
        let matches = |entry: &&Entry| {
            entry.egress == packet.egress
                && (entry.protocol == -1 || entry.protocol == packet.protocol)
                && (entry.range.0..=entry.range.1).contains(&packet.port)
                && contains(&entry.network, packet.peer)
        };
        let first = self
            .entries
            .iter()
            .filter(matches)
            .min_by_key(|it| it.number);
        first.is_some_and(|entry| entry.allows)
    }
}

pub fn acl_of<'a>(acls: &'a [Acl], subnet: &str) -> &'a Acl {
    let holds = |acl: &&Acl| acl.subnets.iter().any(|it| it == subnet);
    acls.iter().find(holds).unwrap()
}

fn text<'a>(node: Node<'a, '_>, name: &str) -> Option<&'a str> {
    node.descendants().find(|it| it.has_tag_name(name))?.text()
}

fn items<'a, 'b>(
    node: Node<'a, 'b>,
    set: &str,
) -> impl Iterator<Item = Node<'a, 'b>> + use<'a, 'b> {
    let set = node.descendants().find(|it| it.has_tag_name(set));
    set.into_iter()
        .flat_map(|set| set.children())
        .filter(Node::is_element)
}

fn parse(xml: &str) -> Vec<Acl> {
    let entry = |item: Node| {
        let number = |name| text(item, name).map(|it| it.parse::<i32>().unwrap());
        let message = number("type").filter(|it| *it >= 0).map(|it| (it, it));
        Entry {
            egress: text(item, "egress") == Some("true"),
            number: number("ruleNumber").unwrap() as u32,
            allows: text(item, "ruleAction") == Some("allow"),
            protocol: number("protocol").unwrap(),
            range: (number("from").zip(number("to")).or(message)).unwrap_or((0, 65535)),
            network: (text(item, "cidrBlock").or(text(item, "ipv6CidrBlock")))
                .unwrap()
                .into(),
        }
    };
    let acl = |item: Node| Acl {
        subnets: items(item, "associationSet")
            .map(|it| text(it, "subnetId").unwrap().into())
            .collect(),
        entries: items(item, "entrySet").map(entry).collect(),
    };
    let document = Document::parse(xml).unwrap();
    items(document.root(), "networkAclSet").map(acl).collect()
}

/// Stands between the command and a test's EC2. It lists the ACLs by repeating the command's own signed read.
pub struct Relay {
    pub mock: Mock,
    states: Arc<Mutex<Vec<Vec<Acl>>>>,
}

impl Relay {
    pub fn to(url: &str) -> Self {
        let states = Arc::new(Mutex::new(Vec::new()));
        let (url, kept, mut read) = (format!("{url}/"), states.clone(), None::<Seen>);
        let pass_on = move |seen: &Seen| -> Response {
            let headers = seen.headers.iter();
            let headers = Vec::from_iter(
                headers.map(|(name, value)| (name.as_str(), value.to_str().unwrap())),
            );
            send("POST", &url, &headers, &seen.body).unwrap()
        };
        let mock = Mock::start(move |seen| {
            let (action, answer) = (seen.param("Action").unwrap(), pass_on(seen));
            let mut states = kept.lock().unwrap();
            if action == "DescribeNetworkAcls" && states.is_empty() {
                states.push(parse(&answer.text));
                read = Some(seen.clone());
            } else if let Some(read) = read.as_ref().filter(|_| !action.starts_with("Describe")) {
                assert_eq!(answer.status, 200, "{}: {}", seen.body, answer.text);
                states.push(parse(&pass_on(read).ok().text));
            }
            Answer::text(answer.status, answer.text)
        });
        Self { mock, states }
    }

    /// The ACLs as the last run found them, and after each of its writes.
    pub fn take_states(&self) -> Vec<Vec<Acl>> {
        std::mem::take(&mut self.states.lock().unwrap())
    }
}
