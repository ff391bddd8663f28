//! Reads and writes a record. The record is also the lock, so every write is on the version that was seen last.

use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use tokio::time::Instant;
use uuid::Uuid;

use super::record::{Lock, Record};
use crate::context::{Context, Event};
use crate::engine::{Store, Version, locked};
use crate::error::{Error, Place, Result};

const LEASE_VARIABLE: &str = "CLOUDBARE_LOCK_SECONDS";
/// With the pauses between a waiter's reads, a dead run's lock is then gone within a minute.
const LEASE_SECONDS: u64 = 50;
const LONGEST_LEASE: u64 = 3600;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
const ATTEMPTS: usize = 3;

pub(super) struct Ledger {
    pub store: Box<dyn Store>,
    context: Arc<Context>,
    run: Uuid,
    state: Mutex<State>,
    /// Held for the time of a write, so that changes which come in meanwhile share the next one.
    turn: tokio::sync::Mutex<()>,
}

struct State {
    record: Record,
    /// `None` while there is no record.
    version: Option<Version>,
    /// When the last write that held the lock began. `None` without the lock.
    renewed: Option<Instant>,
    was_acquired: bool,
    /// How many edits there have been, and how many of them are stored.
    edits: u64,
    stored: u64,
}

impl Ledger {
    pub fn new(name: &str, store: Box<dyn Store>, context: Arc<Context>) -> Arc<Self> {
        let state = State {
            record: Record::new(name),
            version: None,
            renewed: None,
            was_acquired: false,
            edits: 0,
            stored: 0,
        };
        Arc::new(Self {
            store,
            context,
            run: Uuid::new_v4(),
            state: Mutex::new(state),
            turn: tokio::sync::Mutex::default(),
        })
    }

    pub fn view<T>(&self, view: impl FnOnce(&Record) -> T) -> T {
        view(&locked(&self.state).record)
    }

    /// Changes the record in memory. The next write stores that.
    pub fn edit(&self, edit: impl FnOnce(&mut Record)) {
        let state = &mut *locked(&self.state);
        edit(&mut state.record);
        state.edits += 1;
    }

    pub fn is_held(&self) -> bool {
        locked(&self.state).renewed.is_some()
    }

    /// Whether this run has taken the lock, though it may have lost it since.
    pub fn was_acquired(&self) -> bool {
        locked(&self.state).was_acquired
    }

    pub fn place(&self) -> Place {
        Place::whole(&self.store.address())
    }

    async fn fetch(&self) -> Result<Option<(Record, Version)>> {
        let name = self.view(|record| record.stack.clone());
        let found = self
            .store
            .read()
            .await
            .map_err(|error| error.during("the record cannot be read"));
        let parse = |(bytes, version): (Vec<u8>, _)| Ok((Record::parse(&bytes, &name)?, version));
        (found.and_then(|found| found.map(parse).transpose()))
            .map_err(|error| error.at(&self.place()))
    }

    pub async fn load(&self) -> Result<()> {
        let found = self.fetch().await?;
        let state = &mut *locked(&self.state);
        (state.record, state.version) = match found {
            Some((record, version)) => (record, Some(version)),
            None => (Record::new(&state.record.stack), None),
        };
        Ok(())
    }

    /// Takes the lock, and says whether another run has been at work since the record was loaded.
    pub async fn acquire(self: &Arc<Self>, timeout: Duration) -> Result<bool> {
        let (seconds, started) = (self.lease()?, Instant::now());
        let (mut still_since, mut pause) = (started, FIRST_PAUSE);
        let (mut is_stale, mut told) = (false, None);
        loop {
            let (holder, version) = {
                let state = locked(&self.state);
                (state.record.lock.clone(), state.version.clone())
            };
            // Clocks differ, so a lock has lapsed only when this run has seen the record stand still.
            let lease = |lock: &Lock| Duration::from_secs(lock.seconds.min(LONGEST_LEASE));
            match holder.filter(|lock| still_since.elapsed() < lease(lock)) {
                Some(lock) if started.elapsed() >= timeout => {
                    let error = Error::failed(format!("the stack is locked by {lock}"));
                    let hint = "try again, or raise --lock-timeout; the lock of a dead run lapses by itself";
                    return Err(error.hint(hint).at(&self.place()));
                }
                Some(lock) => {
                    if told.replace(lock.clone()).as_ref() != Some(&lock) {
                        let line = format!("Waiting for the stack's lock, which is held by {lock}");
                        self.context.tell(Event::Log(&line));
                    }
                    self.context
                        .sleep(pause.mul_f64(0.5 + fastrand::f64() / 2.0))
                        .await?;
                    pause = (pause * 3 / 2).min(LONGEST_PAUSE);
                }
                None => {
                    self.edit(|record| record.lock = Some(Lock::now(seconds)));
                    if self.write().await? {
                        self.prove_conditions(version.is_none()).await?;
                        locked(&self.state).was_acquired = true;
                        self.keep_renewing(Duration::from_secs(seconds) / 4);
                        return Ok(is_stale);
                    }
                    if started.elapsed() > timeout + LONGEST_PAUSE {
                        return Err(
                            Error::failed("others keep taking the stack's lock").at(&self.place())
                        );
                    }
                }
            }
            self.load().await?;
            is_stale = true;
            if locked(&self.state).version != version {
                still_since = Instant::now();
            }
        }
    }

    fn lease(&self) -> Result<u64> {
        match self
            .context
            .settings
            .variable(LEASE_VARIABLE)
            .map(str::parse)
        {
            None => Ok(LEASE_SECONDS),
            Some(Ok(seconds @ 1..=LONGEST_LEASE)) => Ok(seconds),
            Some(_) => Err(Error::input(format!(
                "{LEASE_VARIABLE} must be a whole number from 1 to {LONGEST_LEASE}"
            ))),
        }
    }

    /// Some stores ignore a write's condition, and would let two runs hold the lock.
    async fn prove_conditions(&self, is_new: bool) -> Result<()> {
        if !is_new {
            return Ok(());
        }
        let unlocked = Record {
            lock: None,
            ..self.view(Record::clone)
        };
        match self.store.write(&unlocked.to_bytes()?, None).await {
            Ok(Some(_)) => {
                locked(&self.state).renewed = None;
                let error = Error::input(
                    "this store ignores the condition of a write, so it cannot hold a lock",
                );
                Err(error.hint("choose another `record`").at(&self.place()))
            }
            _ => Ok(()),
        }
    }

    fn keep_renewing(self: &Arc<Self>, every: Duration) {
        let ledger = Arc::downgrade(self);
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(every / 2).await;
                let Some(ledger) = ledger.upgrade().filter(|it| it.is_held()) else {
                    return;
                };
                // A failure shows before the next write to a cloud, which renews by itself.
                let _ = ledger.renew_after(every).await;
            }
        });
    }

    /// Stores all edits so far, and makes sure that the lock is still this run's. It comes before each write to a cloud.
    pub async fn confirm(&self) -> Result<()> {
        let lease = self.view(|record| record.lock.as_ref().map_or(0, |lock| lock.seconds));
        self.renew_after(Duration::from_secs(lease) / 2).await
    }

    async fn renew_after(&self, age: Duration) -> Result<()> {
        let edits = locked(&self.state).edits;
        let is_due = || {
            let state = locked(&self.state);
            state.stored < edits || state.renewed.is_none_or(|at| at.elapsed() >= age)
        };
        if !is_due() {
            return Ok(());
        }
        let _turn = self.turn.lock().await;
        match !is_due() || (self.is_held() && self.write().await?) {
            true => Ok(()),
            false => Err(self.lost()),
        }
    }

    pub async fn release(&self) -> Result<()> {
        let _turn = self.turn.lock().await;
        if !self.is_held() {
            return Err(self.lost());
        }
        self.edit(|record| record.lock = None);
        let written = self.write().await;
        locked(&self.state).renewed = None;
        written?.then_some(()).ok_or_else(|| self.lost())
    }

    fn lost(&self) -> Error {
        let error = Error::failed("this run does not hold the stack's lock, so it writes no more");
        error
            .hint("run it again once the other run has ended")
            .at(&self.place())
    }

    /// False if someone else has written the record.
    async fn write(&self) -> Result<bool> {
        let (bytes, serial, expected, edits, began) = {
            let state = &mut *locked(&self.state);
            (state.record.serial, state.record.writer) =
                (state.record.serial.wrapping_add(1), self.run);
            let bytes = state.record.to_bytes()?;
            (
                bytes,
                state.record.serial,
                state.version.clone(),
                state.edits,
                Instant::now(),
            )
        };
        let version = self.send(&bytes, serial, expected).await;
        let version = version.map_err(|error| {
            error
                .during("the record cannot be written")
                .at(&self.place())
        })?;
        let state = &mut *locked(&self.state);
        state.renewed = version.is_some().then_some(began);
        if version.is_some() {
            (state.version, state.stored) = (version, edits);
        }
        Ok(state.renewed.is_some())
    }

    /// A conflict may be with this run's own write, whose answer was lost.
    async fn send(
        &self,
        bytes: &[u8],
        serial: u64,
        mut expected: Option<Version>,
    ) -> Result<Option<Version>> {
        let mut failure = None;
        for _ in 0..ATTEMPTS {
            match self.store.write(bytes, expected.as_ref()).await {
                Ok(Some(version)) => return Ok(Some(version)),
                answer => failure = answer.err(),
            }
            match self
                .fetch()
                .await
                .map_err(|error| failure.clone().unwrap_or(error))?
            {
                Some((found, version)) if found.writer == self.run && found.serial == serial => {
                    return Ok(Some(version));
                }
                Some((found, version))
                    if found.writer == self.run && Some(&version) != expected.as_ref() =>
                {
                    expected = Some(version)
                }
                // The store has already repeated what was worth repeating.
                found
                    if failure.is_some()
                        && found.as_ref().map(|(_, version)| version) == expected.as_ref() =>
                {
                    break;
                }
                found if found.as_ref().map(|(_, version)| version) == expected.as_ref() => {}
                _ => return Ok(None),
            }
        }
        Err(failure.unwrap_or_else(|| {
            Error::failed("the store refuses a write on the version that it gives")
        }))
    }
}

impl Lock {
    fn now(seconds: u64) -> Self {
        let variable = |names: &[&str]| names.iter().find_map(|name| std::env::var(name).ok());
        let user = variable(&["GITHUB_ACTOR", "USER", "USERNAME"]).unwrap_or("someone".into());
        let place = variable(&["GITHUB_WORKFLOW", "HOSTNAME", "COMPUTERNAME"])
            .map(|it| format!(" on {it}"));
        Self {
            who: format!(
                "{user}{}, process {}",
                place.unwrap_or_default(),
                std::process::id()
            ),
            since: unix_seconds(),
            seconds,
        }
    }
}

impl std::fmt::Display for Lock {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{}, for {} s",
            self.who,
            unix_seconds().saturating_sub(self.since)
        )
    }
}

fn unix_seconds() -> u64 {
    SystemTime::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_secs()
}
