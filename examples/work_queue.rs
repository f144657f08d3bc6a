//! Consumes jobs with acks, so that the job of a worker that quits goes to another.
//!
//!     cargo run --example work_queue [AMQP_URL]

mod support;

use futures_util::{StreamExt, TryStreamExt};
use lapin::options::QueueDeclareOptions;
use lapin::{Channel, Connection, Consumer};
use support::Result;

const QUEUE: &str = "example.jobs";
const JOBS: [&str; 3] = ["job 1", "job 2", "job 3"];

#[tokio::main]
async fn main() -> Result {
    support::with_connection(share_work).await
}

async fn share_work(connection: &Connection) -> Result {
    let first = connection.create_channel().await?;
    first.queue_declare(QUEUE.into(), QueueDeclareOptions::durable(), Default::default()).await?;
    for job in JOBS {
        first
            .basic_publish("".into(), QUEUE.into(), Default::default(), job.as_bytes(), Default::default())
            .await?;
    }

    let mut jobs = start_worker(&first).await?;
    let job = jobs.try_next().await?.ok_or("the queue was deleted")?;
    println!("the first worker takes {} and quits without an ack", str::from_utf8(&job.data)?);
    first.close(200, "quitting".into()).await?;

    let second = connection.create_channel().await?;
    let mut jobs = start_worker(&second).await?.take(JOBS.len());
    while let Some(job) = jobs.try_next().await? {
        let note = if job.redelivered { " (redelivered)" } else { "" };
        println!("the second worker does {}{note}", str::from_utf8(&job.data)?);
        // The ack comes after the work, or a crash between the two would lose the job.
        job.ack(Default::default()).await?;
    }
    Ok(())
}

async fn start_worker(channel: &Channel) -> Result<Consumer> {
    // With a prefetch of one, a busy worker leaves the next job to the others.
    channel.basic_qos(1, Default::default()).await?;
    Ok(channel.basic_consume(QUEUE.into(), "".into(), Default::default(), Default::default()).await?)
}
