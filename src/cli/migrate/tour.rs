//! Goes round the old broker's queues, once or until stopped.

use std::collections::BTreeMap;
use std::mem;
use std::time::{Duration, Instant};

use fancy_regex::Regex;
use serde_json::{Value as Json, json};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::queue::{FULL, Link, Mover, NEW, OLD, Queue};
use super::report::Report;
use super::side::Side;
use super::stream::{self, Copier};
use super::target::Target;
use crate::cli::api::Route;
use crate::cli::error::{Context, Result, error};

/// Between two looks at a queue that is followed.
const PAUSE: Duration = Duration::from_millis(100);
/// Between two listings, which find new queues, and two tries of what has failed.
const REFRESH: Duration = Duration::from_secs(5);
/// Of one virtual host, while each finds more to move.
const MAX_TOURS: usize = 10;
const COLUMNS: &str = "vhost,name,type,durable,auto_delete,exclusive,arguments,effective_policy_definition,\
                       delivery_limit,messages_ready,messages_unacknowledged,messages_scheduled,\
                       messages_retrying,paused";

pub struct Tour<'a> {
    old: &'a Side,
    new: &'a Side,
    vhost: Option<&'a str>,
    pattern: Option<&'a Regex>,
    report: &'a mut Report,
    stop: &'a CancellationToken,
    /// Permissions that our user on the new broker has given itself for the move.
    borrowed: Vec<Route>,
    began: Instant,
}

/// The queues of one virtual host, by name.
#[derive(Default)]
struct Host {
    link: Option<Link>,
    queues: BTreeMap<String, Queue>,
    /// Those that are left alone until the next listing, or for good.
    failed: BTreeMap<String, Queue>,
}

type Hosts = BTreeMap<String, Host>;

impl<'a> Tour<'a> {
    pub fn new(
        old: &'a Side,
        new: &'a Side,
        vhost: Option<&'a str>,
        pattern: Option<&'a Regex>,
        report: &'a mut Report,
        stop: &'a CancellationToken,
    ) -> Self {
        Self { old, new, vhost, pattern, report, stop, borrowed: Vec::new(), began: Instant::now() }
    }

    /// Counts by the old broker's statistics. It enters each virtual host there, and reads only the ends of streams.
    pub async fn rehearse(&mut self) -> Result<()> {
        for queues in self.list()?.chunk_by_mut(|(one, _), (next, _)| one.vhost == next.vhost) {
            let vhost = &queues[0].0.vhost;
            match self.old.connect(vhost).await.context(OLD) {
                Ok(mut connection) => connection.close().await.context(OLD)?,
                Err(cause) => {
                    self.report.strand_vhost(vhost, cause);
                    continue;
                }
            }
            for (queue, ready) in queues {
                if queue.is_stream {
                    let outcome = self.rehearse_stream(queue).await;
                    self.report.visited(queue, outcome.err().map(|cause| (None, cause.to_string())))?;
                    continue;
                }
                let excess = ready.saturating_sub(queue.max_length.unwrap_or(u64::MAX));
                self.report.moved(queue, *ready - excess);
                self.report.visited(queue, (excess > 0).then(|| (Some(excess), FULL.to_owned())))?;
            }
        }
        self.report.check_complete()
    }

    async fn rehearse_stream(&mut self, queue: &mut Queue) -> Result<()> {
        let mut source = self.old.connect(&queue.vhost).await.context(OLD)?;
        let outcome = self.copier(queue).rehearse(&mut source).await;
        outcome.and(source.close().await.context(OLD))
    }

    fn copier<'b>(&'b mut self, queue: &'b mut Queue) -> Copier<'b> {
        let Self { old, new, stop, began, .. } = *self;
        Copier { queue, old, new: &new.api, report: self.report, stop, began }
    }

    pub async fn run(&mut self, follow: bool) -> Result<()> {
        let mut hosts = Hosts::new();
        let expected = self.refresh(&mut hosts)?;
        let streams = hosts.values().flat_map(|host| host.queues.values()).filter(|queue| queue.is_stream);
        let copied = streams.map(|queue| stream::count_here(queue, &self.new.api)).sum();
        self.report.expect(expected.saturating_sub(copied));
        for (vhost, host) in &mut hosts {
            if follow {
                self.visit(vhost, host).await?;
            } else {
                self.empty(vhost, host).await?;
                host.hang_up().await;
            }
        }
        if follow {
            let followed = self.follow(&mut hosts).await;
            for host in hosts.values_mut() {
                host.hang_up().await;
            }
            followed?;
        } else if self.stop.is_cancelled() {
            return Err(error!("stopped before the end (the same command goes on from here)"));
        }
        self.report.check_complete()
    }

    /// With no client left, the old broker still dead-letters from queues ahead to those that have been passed.
    async fn empty(&mut self, vhost: &str, host: &mut Host) -> Result<()> {
        for _ in 0..MAX_TOURS {
            let before = self.report.total();
            self.visit(vhost, host).await?;
            if self.report.total() == before {
                return Ok(());
            }
        }
        self.report
            .strand_vhost(vhost, error!("messages keep arriving (stop their publishers, or use --follow)"));
        Ok(())
    }

    async fn follow(&mut self, hosts: &mut Hosts) -> Result<()> {
        self.report.follow();
        let mut listed_at = Instant::now();
        while self.stop.run_until_cancelled(sleep(PAUSE)).await.is_some() {
            if listed_at.elapsed() >= REFRESH {
                if let Err(cause) = self.refresh(hosts) {
                    self.report.note(format_args!("warning: {cause}"));
                }
                listed_at = Instant::now();
            }
            for (vhost, host) in &mut *hosts {
                self.visit(vhost, host).await?;
            }
        }
        Ok(())
    }

    /// The chosen queues that can be read, with about how many messages wait in each. Names the others.
    fn list(&mut self) -> Result<Vec<(Queue, u64)>> {
        let route = Route::at("queues").within(self.vhost).parameter("columns", COLUMNS);
        let mut chosen = Vec::new();
        let mut unmovable = Vec::new();
        for listed in self.old.api.list(&route).context(OLD)? {
            let Some((vhost, name)) = listed["vhost"].as_str().zip(listed["name"].as_str()) else { continue };
            if !self.pattern.map_or(Ok(true), |pattern| pattern.is_match(name)).context("bad --queues")? {
                continue;
            }
            let count = |state| listed[format!("messages_{state}")].as_u64().unwrap_or(0);
            let (ready, unacked) = (count("ready"), count("unacknowledged"));
            let held = count("scheduled") + count("retrying");
            let queue = || Queue::new(vhost, name, &listed);
            if let Some(reason) = obstacle(&listed) {
                unmovable.push((queue(), ready + unacked + held, reason));
                continue;
            }
            let is_stream = listed["type"] == "stream";
            if unacked > 0 && !is_stream {
                unmovable.push((queue(), unacked, "they are unacked, and with a consumer there"));
            }
            if held > 0 {
                let reason = if is_stream {
                    "they are scheduled (run again once they are due)"
                } else {
                    "they are scheduled or retrying (use `hutchmq queue export`)"
                };
                unmovable.push((queue(), held, reason));
            }
            chosen.push((queue(), ready));
        }
        self.report.unmovable(&unmovable);
        Ok(chosen)
    }

    /// Brings `hosts` up to date, and returns about how many messages wait.
    fn refresh(&mut self, hosts: &mut Hosts) -> Result<u64> {
        let (listed, mut known, mut waiting) = (self.list()?, BTreeMap::new(), 0);
        for host in hosts.values_mut() {
            let queues =
                mem::take(&mut host.queues).into_values().chain(mem::take(&mut host.failed).into_values());
            known.extend(queues.map(|queue| ((queue.vhost.clone(), queue.name.clone()), queue)));
        }
        for (fresh, ready) in listed {
            let queue = match known.remove(&(fresh.vhost.clone(), fresh.name.clone())) {
                Some(queue) => queue.relisted(fresh),
                None => fresh,
            };
            let host = hosts.entry(queue.vhost.clone()).or_default();
            let shelf = if queue.may_retry() { &mut host.queues } else { &mut host.failed };
            shelf.insert(queue.name.clone(), queue);
            waiting += ready;
        }
        Ok(waiting)
    }

    async fn visit(&mut self, vhost: &str, host: &mut Host) -> Result<()> {
        let mut remaining = mem::take(&mut host.queues);
        while !self.stop.is_cancelled()
            && let Some(mut entry) = remaining.first_entry()
        {
            let link = match &mut host.link {
                Some(link) => link,
                None => match self.connect(vhost).await {
                    Ok(link) => host.link.insert(link),
                    Err(cause) => {
                        host.failed.append(&mut remaining);
                        self.report.strand_vhost(vhost, cause);
                        break;
                    }
                },
            };
            let queue = entry.get_mut();
            let outcome = if queue.is_stream {
                self.copier(queue).run(link).await.map(|()| None)
            } else {
                Mover { queue, api: &self.new.api, report: self.report, stop: self.stop }.run(link).await
            };
            let (name, queue) = entry.remove_entry();
            match outcome {
                Ok(left) => {
                    self.report
                        .visited(&queue, left.map(|(count, reason)| (Some(count), reason.to_owned())))?;
                    host.queues.insert(name, queue);
                }
                Err(cause) => {
                    // A refusal closes the channel, and a connection has only one.
                    host.hang_up().await;
                    let has_gone = self.old.api.lacks(&queue.route());
                    let end = if queue.may_retry() { "" } else { "; it is not tried again in this run" };
                    self.report.visited(&queue, (!has_gone).then(|| (None, format!("{cause}{end}"))))?;
                    host.failed.insert(name, queue);
                }
            }
        }
        Ok(())
    }

    async fn connect(&mut self, vhost: &str) -> Result<Link> {
        let mut source = self.old.connect(vhost).await.context(OLD)?;
        match self.enter(vhost).await {
            Ok(target) => Ok(Link { source, target }),
            Err(cause) => {
                let _ = source.close().await;
                Err(cause).context(NEW)
            }
        }
    }

    async fn enter(&mut self, vhost: &str) -> Result<Target> {
        let (api, permission) = (&self.new.api, Route::one("permission", vhost, &self.new.amqp_url().user));
        if api.lacks(&permission) {
            api.get(&Route::global("vhost", vhost))?;
            api.put(&permission, &json!({ "configure": "", "write": ".*", "read": ".*" }))?;
            self.borrowed.push(permission);
        }
        Target::new(self.new.connect(vhost).await?).await
    }

    pub fn give_up_permissions(self) -> Result<()> {
        self.borrowed.iter().try_for_each(|permission| self.new.api.delete(permission))
    }
}

impl Host {
    /// Whatever matters has been answered by now, or has failed.
    async fn hang_up(&mut self) {
        if let Some(Link { mut source, mut target }) = self.link.take() {
            let _ = tokio::join!(source.close(), target.connection.close());
        }
    }
}

fn obstacle(queue: &Json) -> Option<&'static str> {
    match queue["type"].as_str() {
        _ if queue["exclusive"] == true => Some("it is exclusive, and its client will declare it again"),
        Some("stream") if queue["paused"] == true => Some("it is paused (resume it)"),
        _ if queue["paused"] == true => Some("it is paused (resume it, or use `hutchmq queue export`)"),
        None | Some("classic" | "quorum" | "stream") => None,
        Some(_) => Some("its type is a plugin's"),
    }
}
