//! Openraft's runtime in tests. It is tokio's, except among [`Tasks`], where a seed decides what runs next.
//!
//! A paused runtime alone would not replay: tokio wakes the receivers of a `watch` in an order that no seed controls.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::future::poll_fn;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use fastrand::Rng;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use futures_util::task::AtomicWaker;
use openraft::AsyncRuntime;
use openraft::impls::TokioRuntime;
use openraft::rt::deterministic_rng::DeterministicRng;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::oneshot;
use tokio::task::coop::unconstrained;
use tokio::time::error::Elapsed;
use tokio::time::{self, Sleep, Timeout};

type Task = BoxFuture<'static, ()>;
type Dice = DeterministicRng<TokioRuntime>;

thread_local! {
    /// While some [`Tasks`] are entered: their random numbers, and what has been spawned.
    static ENTERED: RefCell<Option<(Rng, Vec<Task>)>> = const { RefCell::new(None) };
}

/// The tasks of one process, on virtual time. A panic in any of them reaches the caller.
pub struct Tasks {
    tasks: BTreeMap<u64, (Task, Waker)>,
    spawned: u64,
    woken: Arc<Woken>,
    random: Rng,
    timers: Arc<Runtime>,
}

#[derive(Default)]
struct Woken {
    tasks: Mutex<BTreeSet<u64>>,
    runner: AtomicWaker,
}

struct Bell(u64, Arc<Woken>);

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.1.tasks.lock().unwrap().insert(self.0);
        self.1.runner.wake();
    }
}

impl Tasks {
    pub fn new(random: Rng) -> Self {
        let timers =
            Arc::new(Builder::new_current_thread().enable_time().start_paused(true).build().unwrap());
        Self { tasks: BTreeMap::new(), spawned: 0, woken: Arc::default(), random, timers }
    }

    pub fn spawn(&mut self, task: impl Future<Output = ()> + Send + 'static) {
        self.spawned += 1;
        let waker = Waker::from(Arc::new(Bell(self.spawned, self.woken.clone())));
        waker.wake_by_ref();
        self.tasks.insert(self.spawned, (Box::pin(task), waker));
    }

    /// For `work` that reads their clock, or spawns.
    pub fn enter<T>(&mut self, work: impl FnOnce() -> T) -> T {
        ENTERED.set(Some((self.random.fork(), Vec::new())));
        let outcome = (self.timers.enter(), work()).1;
        ENTERED.take().into_iter().flat_map(|(_, spawned)| spawned).for_each(|task| self.spawn(task));
        outcome
    }

    pub fn run_for(&mut self, duration: Duration) {
        self.timers.clone().block_on(unconstrained(async {
            let mut end = pin!(time::sleep(duration));
            poll_fn(|context| {
                while self.poll_one() {}
                self.woken.runner.register(context.waker());
                end.as_mut().poll(context)
            })
            .await
        }));
    }

    /// Time passes, and no task runs.
    pub fn pause_for(&mut self, duration: Duration) {
        self.timers.block_on(async { time::sleep(duration).await });
    }

    fn poll_one(&mut self) -> bool {
        let next = self.random.choice(self.woken.tasks.lock().unwrap().iter().copied());
        let Some(number) = next else { return false };
        self.woken.tasks.lock().unwrap().remove(&number);
        if let Some((mut task, waker)) = self.tasks.remove(&number)
            && self.enter(|| task.as_mut().poll(&mut Context::from_waker(&waker))).is_pending()
        {
            self.tasks.insert(number, (task, waker));
        }
        true
    }
}

#[derive(Debug)]
pub struct Seeded(TokioRuntime);

impl AsyncRuntime for Seeded {
    type JoinError = oneshot::error::RecvError;
    type JoinHandle<T: Send + 'static> = oneshot::Receiver<T>;
    type Sleep = Sleep;
    type Instant = <TokioRuntime as AsyncRuntime>::Instant;
    type TimeoutError = Elapsed;
    type Timeout<R, T: Future<Output = R> + Send> = Timeout<T>;
    type ThreadLocalRng = <Dice as AsyncRuntime>::ThreadLocalRng;
    type Mpsc = <TokioRuntime as AsyncRuntime>::Mpsc;
    type Watch = <TokioRuntime as AsyncRuntime>::Watch;
    type Oneshot = <TokioRuntime as AsyncRuntime>::Oneshot;
    type Mutex<T: Send + 'static> = <TokioRuntime as AsyncRuntime>::Mutex<T>;

    fn spawn<T: Future<Output: Send> + Send + 'static>(future: T) -> Self::JoinHandle<T::Output> {
        let (done, outcome) = oneshot::channel();
        let task = future.map(|output| _ = done.send(output)).boxed();
        ENTERED.with_borrow_mut(|entered| match entered {
            Some((_, spawned)) => spawned.push(task),
            None => drop(tokio::spawn(task)),
        });
        outcome
    }

    fn thread_rng() -> Self::ThreadLocalRng {
        let seed = ENTERED.with_borrow_mut(|entered| entered.as_mut().map(|(random, _)| random.u64(..)));
        let draw = Dice::scope(seed.unwrap_or_else(|| fastrand::u64(..)), async { Dice::thread_rng() });
        draw.now_or_never().unwrap()
    }

    fn sleep(duration: Duration) -> Sleep {
        time::sleep(duration)
    }

    fn sleep_until(deadline: Self::Instant) -> Sleep {
        TokioRuntime::sleep_until(deadline)
    }

    fn timeout<R, F: Future<Output = R> + Send>(duration: Duration, future: F) -> Timeout<F> {
        time::timeout(duration, future)
    }

    fn timeout_at<R, F: Future<Output = R> + Send>(deadline: Self::Instant, future: F) -> Timeout<F> {
        TokioRuntime::timeout_at(deadline, future)
    }

    /// Nothing else ends a task while another waits for it.
    fn is_panic(_: &Self::JoinError) -> bool {
        true
    }

    fn new(threads: usize) -> Self {
        Self(TokioRuntime::new(threads))
    }

    fn block_on<F: Future<Output = T>, T>(&mut self, future: F) -> T {
        self.0.block_on(future)
    }
}
