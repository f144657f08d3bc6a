//! Retries failed jobs with backoff, dead-letters one that keeps failing, and redrives it once its cause is mended.
//!
//!     cargo run --example job_pipeline [AMQP_URL HTTP_URL]

mod support;

use std::time::Duration;

use futures_util::TryStreamExt;
use lapin::message::Delivery;
use lapin::options::{BasicRejectOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Channel, Connection, Consumer};
use serde_json::{Value, json};
use support::Result;

const JOBS: &str = "example.invoices";
const DEAD: &str = "example.invoices.dead";

#[tokio::main]
async fn main() -> Result {
    support::with_api(send_invoices).await
}

async fn send_invoices(connection: &Connection, api: Option<String>) -> Result {
    let api = api.ok_or("give the HTTP API's URL too, such as http://guest:guest@127.0.0.1:15672")?;
    let channel = connection.create_channel().await?;
    declare_queues(&channel).await?;
    for job in ["invoice 1", "invoice 2", "invoice 3"] {
        let persistent = BasicProperties::default().with_delivery_mode(2);
        channel.basic_publish("".into(), JOBS.into(), Default::default(), job.as_bytes(), persistent).await?;
    }

    channel.basic_qos(10, Default::default()).await?;
    let mut jobs =
        channel.basic_consume(JOBS.into(), "".into(), Default::default(), Default::default()).await?;
    // The three jobs take two attempts, three and one.
    for _ in 0..6 {
        work(&mut jobs, false).await?;
    }

    // A peek leaves the dead letter where it is.
    let letter = loop {
        match ask(&api, "peek", json!({}))?["messages"].get(0) {
            Some(letter) => break letter.clone(),
            None => tokio::time::sleep(Duration::from_millis(10)).await,
        }
    };
    let reason = &letter["properties"]["headers"]["x-last-death-reason"];
    println!("{} is a dead letter: {}", text(&letter["payload"])?, text(reason)?);

    // `hutchmq queue redrive` and the console do the same.
    let redriven = ask(&api, "redrive", json!({}))?;
    println!("the template is back, and {} dead letter is redriven", redriven["count"]);
    work(&mut jobs, true).await
}

async fn declare_queues(channel: &Channel) -> Result {
    let mut arguments = FieldTable::default();
    // A job that is requeued waits 100 ms, then 200 ms. The third failure makes it a dead letter.
    arguments.insert("x-delayed-retry-min".into(), AMQPValue::LongInt(100));
    arguments.insert("x-delayed-retry-multiplier".into(), AMQPValue::LongInt(2));
    arguments.insert("x-delivery-limit".into(), AMQPValue::LongInt(2));
    arguments.insert("x-dead-letter-exchange".into(), AMQPValue::LongString("".into()));
    arguments.insert("x-dead-letter-routing-key".into(), AMQPValue::LongString(DEAD.into()));
    channel.queue_declare(JOBS.into(), QueueDeclareOptions::durable(), arguments).await?;
    channel.queue_declare(DEAD.into(), QueueDeclareOptions::durable(), Default::default()).await?;
    Ok(())
}

/// Makes one attempt at the next job. The worker never sleeps and counts nothing: the queue does both.
async fn work(jobs: &mut Consumer, has_template: bool) -> Result {
    let job = jobs.try_next().await?.ok_or("the queue was deleted")?;
    let (invoice, attempt) = (str::from_utf8(&job.data)?, failures(&job) + 1);
    let outcome = match invoice {
        "invoice 1" if attempt == 1 => Err("the mail server is busy"),
        "invoice 2" if !has_template => Err("the template is missing"),
        _ => Ok("sent"),
    };
    println!("{invoice}, attempt {attempt}: {}", outcome.unwrap_or_else(|cause| cause));
    match outcome {
        Ok(_) => job.ack(Default::default()).await?,
        Err(_) => job.reject(BasicRejectOptions { requeue: true }).await?,
    };
    Ok(())
}

fn failures(job: &Delivery) -> i64 {
    let count = job.properties.headers().as_ref().and_then(|headers| headers.inner().get("x-delivery-count"));
    count.and_then(AMQPValue::as_long_long_int).unwrap_or(0)
}

/// Acts on the dead letters. A long queue takes several requests, each with the `cursor` of the last answer.
fn ask(api: &str, action: &str, body: Value) -> Result<Value> {
    let request = ureq::post(format!("{api}/api/queues/%2F/{DEAD}/messages/{action}"));
    let request = request.config().proxy(None).build();
    let answer = tokio::task::block_in_place(|| request.send(body.to_string())?.body_mut().read_to_string())?;
    Ok(serde_json::from_str(&answer)?)
}

fn text(value: &Value) -> Result<&str> {
    Ok(value.as_str().ok_or("the broker's answer lacks a field")?)
}
