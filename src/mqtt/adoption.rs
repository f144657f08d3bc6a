//! Sessions from RabbitMQ. It has a second queue for subscriptions of QoS 0, which an import of its definitions brings along. A
//! session may have only that one.

use rmqtt_codec::types::QoS;

use super::codec::plain_options;
use super::session::{OPTIONS, PREFIX, Session, Subscription, declaration, deletion};
use crate::broker::{Broker, CallError, Link};
use crate::model::{
    Action, Binding, BindingFilter, Browse, Browsed, Call, Lookup, Name, Query, Reply, Resource, Topology,
};

impl Session {
    /// The second queue goes last, so whatever a crash interrupts is done again.
    pub(super) async fn adopt(
        &self,
        broker: &Broker,
        link: &mut Link,
        vhost: &Name,
        clean: bool,
    ) -> Result<(), CallError> {
        let name = Name::from(format!("{PREFIX}{}qos0", self.client_id));
        if link.call(Topology::CheckQueue(name.clone()).into()).await.is_err() {
            return Ok(());
        }
        if !clean {
            self.adopt_bindings(broker, link, vhost, &name).await?;
        }
        if clean || self.adopt_messages(link, &name).await {
            link.call(deletion(name).into()).await?;
        }
        Ok(())
    }

    async fn adopt_bindings(
        &self,
        broker: &Broker,
        link: &mut Link,
        vhost: &Name,
        name: &Name,
    ) -> Result<(), CallError> {
        if link.call(Topology::CheckQueue(self.queue.clone()).into()).await.is_err() {
            link.call(declaration(self.queue.clone(), true, false, None).into()).await?;
        }
        let (filter, mut found) = (BindingFilter::To(Resource::Queue(name.clone())), Vec::new());
        let query = Query::In(vhost.clone(), Lookup::Bindings { filter, after: None });
        broker.each_page(query, |page| found.extend(page.bindings())).await?;
        for old in found {
            let plain = Subscription::new("", plain_options(QoS::AtMostOnce), None).arguments;
            let arguments = if old.arguments.get(OPTIONS).is_some() { old.arguments.clone() } else { plain };
            let destination = Resource::Queue(self.queue.clone());
            link.call(Topology::Bind(Binding { destination, arguments, ..old.clone() }).into()).await?;
            link.call(Topology::Unbind(old).into()).await?;
        }
        Ok(())
    }

    /// Returns whether all have moved. Those that an alarm or a limit keeps back wait for the next connection.
    async fn adopt_messages(&self, link: &mut Link, name: &Name) -> bool {
        let (source, action) = (Resource::Queue(name.clone()), Action::Move(self.queue.clone()));
        let mut browse = Browse { source, filter: Default::default(), action, from: None, limit: u64::MAX };
        while let Ok(Reply::Browsed(Browsed { skipped: 0, next, .. })) =
            link.call(Call::Browse(browse.clone())).await
        {
            let Some(next) = next else { return true };
            browse.from = Some(next);
        }
        false
    }
}
