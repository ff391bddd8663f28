//! The members that have left the files, and which of them may be deleted. In doubt, one stays and is named.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use futures::future::join_all;

use super::Stack;
use super::record::Member;
use crate::engine::dependencies::{each_reference, with_parents};
use crate::engine::guard::has_item;
use crate::engine::item::{Item, Status};
use crate::engine::outcome::Outcome;
use crate::engine::{Identity, Mode, Run, Stage};
use crate::error::{Error, Result};
use crate::load::{Node, State};
use crate::report::Action;

const HOW_TO_END: &str = "set it `absent` to delete it, or `released` to let it go";

/// What becomes of a member that no document stands for.
pub(super) enum Fate {
    /// With the document that deletes it.
    Pruned(Node),
    /// It is gone, or a document has it under another spelling.
    Forgotten,
    /// It leaves the record and stays in the cloud, for this reason.
    Released(&'static str),
    /// It stays on record, for this reason.
    Kept(String),
}

/// What the files still stand for.
#[derive(Default)]
struct Declared<'a> {
    by_id: BTreeMap<&'a str, &'a Outcome>,
    /// The accounts and live addresses, each in one spelling.
    addresses: HashSet<(&'a str, String)>,
    accounts: BTreeSet<&'a str>,
    /// Names of what they lie in.
    containers: HashSet<&'a str>,
    /// The documents whose resources cannot be told.
    unlocated: Vec<&'a Item>,
    /// The documents that stay, reads among them.
    staying: Vec<&'a Item>,
}

/// The documents that stay, by what they are called and by what they mention, in lower case.
#[derive(Default)]
struct Mentions<'a> {
    by_name: HashMap<String, Vec<&'a Item>>,
    by_text: HashMap<String, Vec<&'a Item>>,
}

impl<'a> Mentions<'a> {
    fn of(staying: &[&'a Item]) -> Self {
        let mut mentions = Self::default();
        for &item in staying {
            let identity = &item.identity;
            if item.defines() {
                (mentions
                    .by_name
                    .entry(identity.name.to_lowercase())
                    .or_default())
                .push(item);
            }
            let mut add =
                |text: &str| (mentions.by_text.entry(text.to_lowercase()).or_default()).push(item);
            identity
                .needs
                .iter()
                .chain([&identity.id])
                .for_each(|id| add(id));
            each_reference(&item.source.node, &mut add);
        }
        mentions
    }

    fn namesakes(&self, leaver: &Identity) -> &[&'a Item] {
        (self.by_name.get(&leaver.name.to_lowercase())).map_or(&[], Vec::as_slice)
    }

    /// A document that reads this resource or refers to it.
    fn user(&self, leaver: &Identity, addresses: &[String]) -> Option<&'a Item> {
        let users = |text: &String| self.by_text.get(&text.to_lowercase()).into_iter().flatten();
        let is_near = |item: &&&Item| item.identity.account == leaver.account;
        // A bare name more likely means a resource or a list item that the files still have.
        let is_shared = self.namesakes(leaver).iter().any(|it| is_near(&it));
        let mut by_name = (users(&leaver.name).filter(|_| !is_shared).filter(is_near))
            .filter(|item| !has_item(&item.source.node.to_json(), &leaver.name));
        let addresses = addresses.iter().filter(|it| **it != leaver.name);
        let mut by_id = addresses.chain([&leaver.id]).flat_map(users);
        by_id.next().or_else(|| by_name.next()).copied()
    }
}

impl Run {
    /// Follows the plan of the files' own documents.
    pub(super) async fn fates(&self, stack: &Stack) -> Result<BTreeMap<String, Fate>> {
        let staying = self.declared_members(stack);
        let (mut fates, mut doubtful) = (BTreeMap::new(), Vec::new());
        if staying.len() == stack.members().len() {
            return Ok(fates);
        }
        let leavers = (stack.members().iter()).filter(|(key, _)| !staying.contains(key));
        let declared = self.still_declared();
        for (key, member) in leavers {
            match self.fate_unread(stack, member, &declared) {
                Some(fate) => _ = fates.insert(key.clone(), fate),
                None => doubtful.push((key, member, self.deletion(stack, member)?)),
            }
        }
        if doubtful.is_empty() {
            return Ok(fates);
        }
        let probe = self
            .probe(
                stack,
                doubtful.iter().map(|(.., node)| node.clone()).collect(),
            )
            .await?;
        let (mut read, mentions) = (Vec::new(), Mentions::of(&declared.staying));
        for outcome in probe.outcomes.iter().flatten() {
            let Some(((key, member, node), item)) = doubtful
                .get(outcome.key().document)
                .zip(outcome.item.as_ref())
            else {
                continue;
            };
            let fate = self.fate_read(stack, member, item, outcome, &declared)?;
            let fate = fate.or_else(|| self.fate_mentioned(item, outcome, &mentions));
            read.extend(fate.is_none().then_some((*key, *member, item)));
            fates.insert(
                (*key).clone(),
                fate.unwrap_or_else(|| Fate::Pruned(node.clone())),
            );
        }
        probe.keep_parents_of_strangers(read, &mut fates).await;
        Ok(fates)
    }

    /// The keys of the members that the documents are, or may be.
    fn declared_members<'a>(&'a self, stack: &'a Stack) -> HashSet<&'a String> {
        let mut keys = HashSet::with_capacity(stack.members().len());
        for outcome in self.outcomes.iter().flatten() {
            let removed = outcome.removed.iter();
            keys.extend(removed.filter(|key| stack.members().contains_key(*key)));
            let Some(item) = outcome.item.as_deref().filter(|it| self.stands_for_it(it)) else {
                continue;
            };
            keys.extend(stack.member_of(outcome).map(|(key, _)| key));
            if item.status != Status::Ready || outcome.error.is_some() || outcome.is_deferred {
                keys.extend(stack.named_by(item));
            }
        }
        keys
    }

    /// A read or an action does not stand for the resource that it names.
    fn stands_for_it(&self, item: &Item) -> bool {
        let written = self.templates.all[item.key.document].state;
        !matches!(written, Some(State::Check | State::SpecialPost))
    }

    fn still_declared(&self) -> Declared<'_> {
        let mut declared = Declared::default();
        for outcome in self.outcomes.iter().flatten() {
            let Some(item) = outcome.item.as_deref() else {
                continue;
            };
            let identity = &item.identity;
            if item.is_located {
                declared.accounts.insert(&identity.account);
            }
            let written = self.templates.all[item.key.document].state;
            if self.options.mode == Mode::Apply
                && written != Some(State::Absent)
                && !item.is_inert()
            {
                declared.staying.push(item);
            }
            if !self.stands_for_it(item) {
                continue;
            }
            if !item.is_located {
                let is_deleted =
                    self.options.mode == Mode::Delete || written == Some(State::Absent);
                declared.unlocated.extend((!is_deleted).then_some(item));
            } else if item.state() != State::Absent || item.status == Status::Released {
                declared.by_id.insert(&identity.id, outcome);
                declared
                    .containers
                    .extend(outcome.delta.pinned_to.iter().map(String::as_str));
            }
            let spellings =
                (self.engine.catalog.spellings)(&outcome.address, &outcome.delta.aliases);
            declared
                .addresses
                .extend(spellings.into_iter().map(|it| (&*identity.account, it)));
        }
        declared
    }

    /// What can be said without reading the resource.
    fn fate_unread(&self, stack: &Stack, member: &Member, declared: &Declared) -> Option<Fate> {
        let cloud = |account: &str| account.split(' ').next().map(str::to_owned);
        let mut rivals = declared
            .accounts
            .iter()
            .filter(|it| cloud(it) == cloud(&member.account));
        if let Some(other) = rivals
            .next()
            .filter(|_| !declared.accounts.contains(&*member.account))
        {
            let own = &member.account;
            return Some(Fate::Kept(format!(
                "it is in {own}, and this run uses {other}; {HOW_TO_END}"
            )));
        }
        // Two kinds of one cloud may stand for one resource, and a policy's kind names no cloud.
        let may_be_it = |item: &&&Item| {
            (item.kind_name.split_once('.')).is_none_or(|(cloud, _)| member.kind.starts_with(cloud))
        };
        if let Some(item) = declared.unlocated.iter().find(may_be_it) {
            let place = &item.source.node.place;
            return Some(Fate::Kept(format!(
                "the address of the document at {place} is not known yet"
            )));
        }
        if !member.owned {
            return Some(Fate::Released("it was there before the stack"));
        }
        let holds_record = stack.ledger.store.holder().is_some_and(|holder| {
            member
                .address
                .rsplit('/')
                .next()
                .is_some_and(|name| name.eq_ignore_ascii_case(&holder))
        });
        holds_record.then(|| Fate::Kept("it may hold the stack's record".into()))
    }

    /// A record is data from outside, so it gets to name a resource and nothing else.
    fn deletion(&self, stack: &Stack, member: &Member) -> Result<Node> {
        let (catalog, place) = (self.engine.catalog, stack.ledger.place());
        let mut node = Node::from_json(member.document.clone(), &place);
        let is_native = catalog
            .kinds
            .iter()
            .any(|kind| member.document["kind"] == kind.name);
        let is_address = |key: &str| key != "policy" && (catalog.is_address_key)(&node, key);
        let mut keys = node.descendants().flat_map(Node::entries);
        if !is_native
            || !node.entries().iter().all(|(key, _)| is_address(&key.name))
            || keys.any(|(key, _)| key.name.contains("{{"))
        {
            let message = format!(
                "the record is damaged: {} has more than an address",
                member.address
            );
            return Err(Error::input(message).at(&place));
        }
        drop(keys);
        node.set("state", Node::from_json("absent".into(), &place));
        if member.protect {
            node.set("protect", Node::from_json(true.into(), &place));
        }
        Ok(node)
    }

    /// A run that has read what these documents name.
    async fn probe(&self, stack: &Stack, documents: Vec<Node>) -> Result<Self> {
        let mut probe = self
            .templates
            .run_of(&self.engine, documents, self.options.beside(Mode::Observe))
            .await?;
        self.check_accounts_of(stack).await?;
        probe.outcomes = probe.pass(Stage::Plan).await;
        Ok(probe)
    }

    /// `None` if nothing but its children speaks against deleting it.
    fn fate_read(
        &self,
        stack: &Stack,
        member: &Member,
        item: &Item,
        outcome: &Outcome,
        declared: &Declared,
    ) -> Result<Option<Fate>> {
        let (identity, live) = (&item.identity, self.unique_id(outcome));
        if let Some(error) = &outcome.error {
            let error = error.clone().during(format!(
                "{} has left the files, and cannot be read",
                member.address
            ));
            return match self.options.shows_prunes() {
                true => Err(error.at(&stack.ledger.place())),
                false => Ok(Some(Fate::Kept(error.message().to_owned()))),
            };
        }
        let spellings = (self.engine.catalog.spellings)(&outcome.address, &outcome.delta.aliases);
        let is_twin = |spelling: String| declared.addresses.contains(&(&*member.account, spelling));
        let is_inline = |parent: &&Outcome| {
            (parent.item.iter()).any(|it| has_item(&it.source.node.to_json(), &identity.name))
        };
        let prefix = format!("{}/", identity.id);
        let inside = declared
            .by_id
            .range(&*prefix..)
            .next()
            .filter(|(id, _)| id.starts_with(&prefix));
        let is_container = (outcome.delta.aliases.iter().chain([&identity.id]))
            .any(|it| declared.containers.contains(&**it));
        Ok(if outcome.response.is_null() || outcome.is_deferred {
            Some(Fate::Forgotten)
        } else if identity.account != member.account && !identity.account.is_empty() {
            Some(Fate::Kept(format!(
                "its address leads to {}",
                identity.account
            )))
        } else if member.is_succeeded_by(live.as_ref()) {
            Some(Fate::Released(
                "someone has deleted it and made another in its place",
            ))
        } else if declared.by_id.contains_key(&*identity.id) || spellings.into_iter().any(is_twin) {
            Some(Fate::Released("a document has it under another address"))
        } else if with_parents(&identity.id)
            .filter_map(|id| declared.by_id.get(id))
            .any(is_inline)
        {
            Some(Fate::Released("its parent's document has it now"))
        } else if (inside.is_some() || is_container) && self.options.mode == Mode::Apply {
            Some(Fate::Kept("resources in the files lie in it".into()))
        } else {
            None
        })
    }

    fn fate_mentioned(&self, item: &Item, outcome: &Outcome, mentions: &Mentions) -> Option<Fate> {
        let (identity, catalog) = (&item.identity, self.engine.catalog);
        let may_be_it = |other: &&Item| (catalog.may_be_one)(&identity.id, &other.identity.id);
        if mentions.namesakes(identity).iter().any(may_be_it) {
            return Some(Fate::Released(
                "a document may have it under another address",
            ));
        }
        let addresses = (catalog.spellings)(&outcome.address, &outcome.delta.aliases);
        let place = &mentions.user(identity, &addresses)?.source.node.place;
        Some(Fate::Kept(format!(
            "the document at {place} still names it; {HOW_TO_END}"
        )))
    }

    /// Keeps each resource that would take something with it which is neither pruned nor its own.
    async fn keep_parents_of_strangers(
        &self,
        read: Vec<(&String, &Arc<Member>, &Arc<Item>)>,
        fates: &mut BTreeMap<String, Fate>,
    ) {
        let lists = read.iter().map(async |(.., item)| {
            let _slot = self.slots.acquire().await;
            self.children(item, true).await
        });
        let lists = join_all(Vec::from_iter(lists)).await;
        let mut pruned =
            HashSet::<&str>::from_iter(read.iter().map(|(.., item)| &*item.identity.id));
        let mut by_depth = Vec::from_iter(read.iter().zip(lists));
        by_depth.sort_by_key(|((.., item), _)| std::cmp::Reverse(item.identity.id.len()));
        let mut kept = Vec::<&str>::new();
        for ((key, member, item), children) in by_depth {
            let is_own = |name: &str| {
                let item = format!("/[name={}]", name.to_lowercase());
                member
                    .remembered
                    .fields
                    .keys()
                    .any(|pointer| pointer.ends_with(&item))
            };
            let id = &*item.identity.id;
            let reason = match children {
                Err(error) => Some(format!(
                    "what lies in it cannot be listed: {}",
                    error.message()
                )),
                Ok(children) => (children.iter().map(|child| &child.identity))
                    .find(|child| !pruned.contains(&*child.id) && !is_own(&child.name))
                    .map(|child| {
                        format!(
                            "it holds {}, which the stack does not own; {HOW_TO_END}",
                            child.address
                        )
                    }),
            };
            let holds_kept = || {
                kept.iter()
                    .any(|inner| with_parents(inner).any(|it| it == id))
            };
            if let Some(reason) =
                (holds_kept().then(|| "a member inside it stays".into())).or(reason)
            {
                pruned.remove(id);
                kept.push(id);
                fates.insert((*key).clone(), Fate::Kept(reason));
            }
        }
    }
}

impl Member {
    /// An entry in the report for a member that stays in the cloud.
    pub(super) fn remark(&self, run: &Run, action: Action, warning: String) -> Outcome {
        let mut kinds = run.engine.catalog.kinds.iter();
        Outcome {
            kind: kinds
                .find(|kind| kind.name == self.kind)
                .map_or("", |kind| kind.name),
            address: self.address.clone(),
            action,
            warnings: vec![warning],
            ..Outcome::default()
        }
    }
}
