//! Which partition a message goes to.

use crate::model::{Message, STREAM_PARTITION, Value};

/// A header's or an argument's value, if it is the number of one of `count` partitions.
pub fn named_partition(value: Value<'_>, count: usize) -> Option<usize> {
    let number = value.as_number().filter(|number| number.fract() == 0.0 && *number >= 0.0)?;
    Some(number as usize).filter(|number| *number < count)
}

/// A client's publish that names a missing partition has been refused. A dead letter that does goes by its key.
#[inline]
pub fn pick(message: &Message, count: usize, spread: &mut usize) -> usize {
    if count == 1 {
        return 0;
    }
    let named = message.headers().get(STREAM_PARTITION).and_then(|value| named_partition(value, count));
    let by_key = || message.stream_key().map(|key| (murmur2(&key) & 0x7fff_ffff) as usize % count);
    named.or_else(by_key).unwrap_or_else(|| {
        *spread = spread.wrapping_add(1);
        spread.wrapping_sub(1) % count
    })
}

/// Austin Appleby's MurmurHash2, with the seed that Kafka gives it.
fn murmur2(key: &[u8]) -> u32 {
    const SEED: u32 = 0x9747_b28c;
    let mix = |number: u32| number.wrapping_mul(0x5bd1_e995);
    let fold = |number: u32, bits: u32| number ^ number >> bits;
    let (words, rest) = key.as_chunks();
    let words = words.iter().map(|word| mix(fold(mix(u32::from_le_bytes(*word)), 24)));
    let hash = words.fold(SEED ^ key.len() as u32, |hash, word| mix(hash) ^ word);
    let rest = rest.iter().rev().map(|byte| u32::from(*byte)).reduce(|word, byte| word << 8 | byte);
    fold(mix(fold(rest.map_or(hash, |rest| mix(hash ^ rest)), 13)), 15)
}

#[cfg(test)]
mod tests {
    #[test]
    fn hash_is_what_kafka_computes() {
        let known: [(&str, i32); 6] = [
            ("21", -973_932_308),
            ("abc", 479_470_107),
            ("foobar", -790_332_482),
            ("a-little-bit-long-string", -985_981_536),
            ("a-little-bit-longer-string", -1_486_304_829),
            ("", 275_646_681),
        ];
        for (key, hash) in known {
            assert_eq!(super::murmur2(key.as_bytes()).cast_signed(), hash, "{key:?}");
        }
    }
}
