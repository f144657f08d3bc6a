//! A node of a cluster has one engine after another. Each starts from the checkpoint, follows, and perhaps leads. It ends
//! when it has led, or when a snapshot takes the checkpoint's place.

use std::io;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join};
use tokio::sync::{mpsc, watch};
use tokio::task::{self, JoinHandle};

use super::driver::Driver;
use super::replica::Replica;
use super::vitals::take_member_name;
use super::workers::{Closed, Workers};
use super::{Broker, Input, Monitor, Options, StoreError, Vitals, blocking};
use crate::auth;
use crate::cluster::{self, Cluster, Machine, News, Surroundings, Wire};
use crate::model::NodeNumber;
use crate::store::{Checkpointer, DataFolder};
use crate::transport::NodeTls;

pub struct Node {
    pub cluster: Cluster,
    /// The broker of the engine that leads, while there is one.
    pub leading: watch::Receiver<Option<Broker>>,
}

pub(crate) struct RealSurroundings {
    pub tls: NodeTls,
    pub vitals: Arc<Vitals>,
}

impl Surroundings for RealSurroundings {
    fn connect<'a>(&'a self, address: &'a str) -> BoxFuture<'a, io::Result<Box<dyn Wire>>> {
        Box::pin(async move { Ok(Box::new(self.tls.connect(address).await?) as Box<dyn Wire>) })
    }

    fn unblock(&self, work: Box<dyn FnOnce() + Send>) {
        task::spawn_blocking(work);
    }

    fn random(&self) -> u64 {
        u64::from_be_bytes(auth::random())
    }

    fn synced(&self, took: Duration) {
        self.vitals.sync.record(took);
    }
}

impl Node {
    /// The task ends once the node has [left](Cluster::leave) or failed, and has closed its files.
    pub async fn start(
        options: Options,
        number: NodeNumber,
        peers: cluster::Settings,
        tls: NodeTls,
    ) -> Result<(Self, JoinHandle<Result<(), StoreError>>), StoreError> {
        take_member_name(number, &peers.peers[&number]);
        if DataFolder::is_single(&options.data_dir)? {
            // A single broker's journal has records that no other node could replay. A clean stop leaves none.
            let (broker, driver) = Broker::start(options.clone()).await?;
            broker.stop();
            super::joined(driver).await?;
        }
        let (mut engines, checkpointer) = Engines::open(options, number, tls).await?;
        let cluster = Cluster::start(engines.machine.clone(), peers);
        engines.cluster = Some(cluster.clone());
        let node = Self { cluster: cluster.clone(), leading: engines.leading.subscribe() };
        let task = task::spawn(async move {
            let over = async {
                tokio::select! {
                    () = cluster.has_left() => {}
                    () = cluster.failed() => {}
                }
            };
            let ran = AssertUnwindSafe(engines.run(checkpointer, over)).catch_unwind().await;
            ran.unwrap_or(Err(StoreError::Panicked)).and(cluster.stop().await)
        });
        Ok((node, task))
    }
}

pub(crate) struct Engines {
    pub machine: Machine,
    options: Options,
    folder: Arc<DataFolder>,
    vitals: Arc<Vitals>,
    cluster: Option<Cluster>,
    leading: watch::Sender<Option<Broker>>,
}

impl Engines {
    pub async fn open(
        options: Options,
        number: NodeNumber,
        tls: NodeTls,
    ) -> Result<(Self, Checkpointer), StoreError> {
        let (path, vitals) = (options.data_dir.clone(), Arc::new(Vitals::new()));
        let (folder, store) = blocking(move || DataFolder::open_node(&path, number)).await?;
        let host = Arc::new(RealSurroundings { tls, vitals: vitals.clone() });
        let (machine, checkpointer) = Machine::start(store, 2 * options.limits.buffers.uncommitted, host);
        let (folder, leading) = (Arc::new(folder), watch::Sender::new(None));
        Ok((Self { machine, options, folder, vitals, cluster: None, leading }, checkpointer))
    }

    /// Runs one engine after another until it is `over`.
    pub async fn run(
        &self,
        mut checkpointer: Checkpointer,
        over: impl Future<Output = ()>,
    ) -> Result<(), StoreError> {
        let (mut over, mut is_over) = (Box::pin(over), false);
        while !is_over {
            let (broker, driver) = self.start_engine(checkpointer).await?;
            tokio::select! {
                biased;
                () = &mut over => is_over = true,
                () = broker.stopped() => {}
            }
            broker.send(Input::News(News::End));
            checkpointer = super::joined(driver).await?.checkpointer;
            if !is_over && self.cluster.as_ref().is_some_and(Cluster::is_leaving) {
                over.await;
                break;
            }
        }
        Ok(())
    }

    async fn start_engine(
        &self,
        checkpointer: Checkpointer,
    ) -> Result<(Broker, JoinHandle<Result<Closed, StoreError>>), StoreError> {
        let (mut engine, path) = (self.options.engine(), self.options.data_dir.clone());
        let restore =
            move || Ok::<_, StoreError>((checkpointer.restore(&mut engine)?, Monitor::open(&path)?, engine));
        let ((archive, stamp), monitor, mut engine) = blocking(restore).await?;

        let mut feed = self.machine.feed(&stamp).await;
        let replica = Replica::new(self.machine.clone(), &mut engine, stamp);
        let (inputs, receiver) = mpsc::unbounded_channel();
        let workers = Workers::start(self.folder.clone(), None, archive, &inputs);
        let driver = Driver::new(engine, workers, monitor, Some(replica), self.vitals.clone());
        let broker = Broker::new(inputs, &driver, &self.options, self.cluster.clone());

        let (own, leading, elected) = (broker.clone(), self.leading.clone(), driver.elected.clone());
        task::spawn(async move {
            let pass_on = async {
                loop {
                    match feed.next().await {
                        News::Export(answer) => own.export_for(answer),
                        news => own.send(Input::News(news)),
                    }
                }
            };
            let announce = async {
                elected.cancelled().await;
                leading.send_replace(Some(own.clone()));
            };
            tokio::select! {
                () = own.stopped() => {}
                _ = join(announce, pass_on) => {}
            }
            leading.send_replace(None);
        });
        Ok((broker, task::spawn(driver.run(receiver))))
    }
}
