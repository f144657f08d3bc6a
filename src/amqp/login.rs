//! The mechanisms by which a client says who it is.

use std::net::IpAddr;

use super::fault::Fault;
use super::wire::{MethodId, ReplyCode};
use crate::auth::LoginError;
use crate::broker::Broker;
use crate::model::{Name, Table, User};

/// It has no `Debug`, so that it cannot be logged.
pub enum Claim {
    Password { user: Vec<u8>, password: Vec<u8> },
    Certificate(Name),
}

/// `certified` is the user that the client's certificate names.
pub fn mechanisms(certified: Option<&Name>) -> &'static str {
    if certified.is_some() { "PLAIN AMQPLAIN EXTERNAL" } else { "PLAIN AMQPLAIN" }
}

impl Claim {
    /// Returns the mechanism's name too.
    pub fn parse(
        mechanism: &str,
        response: &[u8],
        certified: Option<Name>,
    ) -> Result<(&'static str, Self), Fault> {
        let password = |credentials: Option<(&[u8], &[u8])>| {
            let (user, password) = credentials.unwrap_or_default();
            Self::Password { user: user.into(), password: password.into() }
        };
        let explanation = match (mechanism, certified) {
            ("PLAIN", _) => {
                let mut after_identity = response.split(|byte| *byte == 0).skip(1);
                return Ok(("PLAIN", password(after_identity.next().zip(after_identity.next()))));
            }
            ("AMQPLAIN", _) => {
                let field = |name| Table::parse(response).ok()?.get(name)?.as_text();
                return Ok(("AMQPLAIN", password(field("LOGIN").zip(field("PASSWORD")))));
            }
            ("EXTERNAL", Some(user)) => return Ok(("EXTERNAL", Self::Certificate(user))),
            ("EXTERNAL", None) => "authentication mechanism 'EXTERNAL' needs a client certificate".into(),
            _ => format!("unknown authentication mechanism '{mechanism}'"),
        };
        Err(Fault::new(ReplyCode::CommandInvalid, explanation).caused_by(MethodId::ConnectionStartOk))
    }

    pub async fn check(self, broker: &Broker, from: IpAddr) -> Result<User, LoginError> {
        match self {
            Self::Password { user, password } => broker.login(&user, &password, from).await,
            Self::Certificate(user) => broker.login_certified(&user, from).await,
        }
    }
}

pub fn refusal(error: LoginError, mechanism: &str) -> Fault {
    if error == LoginError::Stopped {
        return Fault::shutdown();
    }
    let explanation = format_args!(
        "Login was refused using authentication mechanism {mechanism}. For details see the broker logfile."
    );
    Fault::new(ReplyCode::AccessRefused, explanation)
}
