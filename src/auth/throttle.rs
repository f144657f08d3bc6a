//! How many wrong passwords an address may try. Nothing counts against a user alone, so nobody can lock one
//! out from elsewhere.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv6Addr};
use std::time::{Duration, Instant};

use super::Fingerprint;

/// So many failures at once, and then one in each period.
struct Allowance(u32, Duration);

const FOR_ONE_USER: Allowance = Allowance(10, Duration::from_secs(6));
const FOR_ALL_USERS: Allowance = Allowance(60, Duration::from_secs(1));

const MAX_RECORDS: usize = 10_000;

#[derive(Default)]
pub struct Throttle {
    /// By address, and by address and user.
    records: HashMap<(IpAddr, Option<Fingerprint>), Record>,
}

#[derive(Clone, Copy)]
pub struct Guess {
    pub from: IpAddr,
    pub user: Fingerprint,
    /// Of the password together with the hash that it is tried against.
    pub password: Fingerprint,
}

struct Record {
    /// When every failure so far will have been forgiven.
    clear_at: Instant,
    last_wrong: Option<Fingerprint>,
    has_logged_in: bool,
}

impl Record {
    fn is_spent(&self, Allowance(burst, period): Allowance, now: Instant) -> bool {
        self.clear_at > now + period * (burst - 1)
    }

    fn charge(&mut self, Allowance(_, period): Allowance, now: Instant) {
        self.clear_at = self.clear_at.max(now) + period;
    }
}

impl Throttle {
    /// A client that keeps trying an old password guesses nothing, and must not lock out its neighbours.
    pub fn is_repeat(&self, guess: Guess) -> bool {
        self.get(guess.from, Some(guess.user)).is_some_and(|user| user.last_wrong == Some(guess.password))
    }

    /// Behind a proxy all clients have one address, so a user who has logged in from it answers only for itself.
    pub fn is_spent(&self, guess: Guess, now: Instant) -> bool {
        match self.get(guess.from, Some(guess.user)) {
            Some(user) if user.is_spent(FOR_ONE_USER, now) => true,
            Some(user) if user.has_logged_in => false,
            _ => self.get(guess.from, None).is_some_and(|address| address.is_spent(FOR_ALL_USERS, now)),
        }
    }

    pub fn failed(&mut self, guess: Guess, now: Instant) {
        self.record(guess.from, None, now).charge(FOR_ALL_USERS, now);
        let user = self.record(guess.from, Some(guess.user), now);
        user.charge(FOR_ONE_USER, now);
        user.last_wrong = Some(guess.password);
    }

    /// It forgives nothing, or a busy client would pay for the guesses of its neighbour.
    pub fn succeeded(&mut self, guess: Guess, now: Instant) {
        let user = self.record(guess.from, Some(guess.user), now);
        (user.has_logged_in, user.clear_at) = (true, user.clear_at.max(now));
    }

    fn get(&self, from: IpAddr, user: Option<Fingerprint>) -> Option<&Record> {
        self.records.get(&(network(from), user))
    }

    fn record(&mut self, from: IpAddr, user: Option<Fingerprint>, now: Instant) -> &mut Record {
        if self.records.len() >= MAX_RECORDS {
            self.forget_half();
        }
        let fresh = Record { clear_at: now, last_wrong: None, has_logged_in: false };
        self.records.entry((network(from), user)).or_insert(fresh)
    }

    /// Those with the most to be forgiven stay.
    fn forget_half(&mut self) {
        let mut times: Vec<_> = self.records.values().map(|record| record.clear_at).collect();
        let median = *times.select_nth_unstable(MAX_RECORDS / 2).1;
        self.records.retain(|_, record| record.clear_at > median);
    }
}

/// Whoever has one IPv6 address usually has its whole /64.
fn network(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address => address,
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use super::*;

    fn guess(from: &str, user: u8) -> Guess {
        Guess { from: from.parse().unwrap(), user: [user; _], password: [0; _] }
    }

    /// How many wrong guesses are let through, if one is tried each 10 ms.
    fn tries(throttle: &mut Throttle, start: Instant, seconds: u32, guess: impl Fn(u32) -> Guess) -> usize {
        let is_tried = |&step: &u32| {
            let now = start + Duration::from_millis(10) * step;
            let is_open = !throttle.is_spent(guess(step), now);
            is_open.then(|| throttle.failed(guess(step), now)).is_some()
        };
        (0..seconds * 100).filter(is_tried).count()
    }

    #[test]
    fn one_user_gets_ten_guesses_and_then_ten_a_minute_from_one_network_only() {
        let (throttle, start) = (&mut Throttle::default(), Instant::now());
        assert_eq!(tries(throttle, start, 61, |step| guess(&format!("2001:db8::{step:x}"), 1)), 20);
        let end = start + Duration::from_secs(61);
        assert!(throttle.is_spent(guess("2001:db8::1", 1), end));
        assert!(!throttle.is_spent(guess("2001:db8::1", 2), end));
        assert!(!throttle.is_spent(guess("2001:db8:0:1::1", 1), end));
        assert_eq!(tries(throttle, end + Duration::from_secs(3600), 1, |_| guess("2001:db8::1", 1)), 10);
    }

    #[test]
    fn address_that_tries_many_users_is_stopped_for_all_that_are_new_to_it() {
        let (throttle, start) = (&mut Throttle::default(), Instant::now());
        throttle.succeeded(guess("192.0.2.1", 255), start);
        assert_eq!(tries(throttle, start, 1, |step| guess("::ffff:192.0.2.1", step as u8)), 60);
        assert!(throttle.is_spent(guess("192.0.2.1", 254), start));
        assert!(!throttle.is_spent(guess("192.0.2.1", 255), start));
    }

    #[test]
    fn records_are_bounded_and_the_worst_are_kept() {
        let (throttle, start) = (&mut Throttle::default(), Instant::now());
        let worst = guess("2001:db8::1", 1);
        tries(throttle, start, 1, |_| worst);
        for number in 0..3 * MAX_RECORDS as u32 {
            throttle.failed(Guess { from: Ipv4Addr::from_bits(number).into(), ..worst }, start);
            assert!(throttle.records.len() <= MAX_RECORDS);
        }
        assert!(throttle.is_spent(worst, start));
    }
}
