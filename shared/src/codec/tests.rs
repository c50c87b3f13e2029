//! The round trip, and the decoder on bytes that no encoder wrote.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::kernel::{Abi, Format, Record};

type Event = (u32, u64, Vec<u8>);

const BIG_32: Abi = Abi { long_size: 4, big_endian: true };

fn encode(
    encoder: &mut Encoder,
    events: &[Event],
    abi: Abi,
    layout: &Layout,
    limit: usize,
) -> Vec<Vec<u8>> {
    let mut blocks = Vec::new();
    for (index, (cpu, stamp, bytes)) in events.iter().enumerate() {
        encoder.push(*cpu, *stamp, Record { bytes, abi }, layout).unwrap();
        if encoder.is_full(limit) || index + 1 == events.len() {
            while let Some(block) = encoder.next_block(limit) {
                assert!(block.bytes.len() <= limit);
                blocks.push(block.bytes.to_vec());
            }
        }
    }
    blocks
}

fn encode_opaque(events: &[Event], limit: usize) -> Vec<Vec<u8>> {
    encode(&mut Encoder::new(), events, Abi::LITTLE_64, &Layout::OPAQUE, limit)
}

fn decode(decoder: &mut Decoder, blocks: &[Vec<u8>]) -> Result<Vec<Event>, DecodeError> {
    let mut events = Vec::new();
    for bytes in blocks {
        decoder.feed(Block { bytes })?;
        while let Some(event) = decoder.next_event()? {
            events.push((event.cpu, event.stamp, event.bytes.to_vec()));
        }
    }
    Ok(events)
}

/// Events of a few kinds, with words of each habit that the model knows. It is the input of the
/// stored sample too, and so must never change.
fn traffic(mut seed: u64, count: usize, kinds: u64) -> Vec<Event> {
    let mut random = move || {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        seed >> 32
    };
    let (mut stamp, mut cpu, mut kind) = (1 << 42, 0, 0);
    let mut event = |index| {
        stamp += [700, 700, 900, random() % 5000][random() as usize % 4];
        cpu = if random() % 8 == 0 { random() as u32 % 5 } else { cpu };
        kind = if random() % 4 == 0 { random() } else { kind + 1 } % kinds;
        let word = |at: u64| match (kind + at) % 16 {
            _ if at == 0 => kind,
            1 => stamp,
            2 => index as u64 * 3,
            3 => random() % 20 * 0x0101_0100,
            4 if kind % 4 == 0 => random(),
            habit => habit,
        };
        let length = if kind % 16 == 5 { 36 } else { 2 + kind % 7 };
        (cpu, stamp, (0..length).map(word).flat_map(|word| (word as u32).to_le_bytes()).collect())
    };
    (0..count).map(&mut event).collect()
}

fn any_event() -> impl Strategy<Value = Event> {
    let byte = prop_oneof![Just(0), Just(1), any::<u8>()];
    let stamp = prop_oneof![0..1000u64, any::<u64>(), Just(1 << 63), Just(u64::MAX)];
    (
        prop_oneof![0..2u32, 0..MAX_CPUS],
        stamp,
        prop_oneof![vec(byte.clone(), 0..14), vec(byte, 0..200)],
    )
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_events_come_back(
        events in vec(any_event(), 0..200),
        big_endian: bool,
        limit in MIN_BLOCK_SIZE..2000,
    ) {
        let abi = if big_endian { BIG_32 } else { Abi::LITTLE_64 };
        let blocks = encode(&mut Encoder::new(), &events, abi, &Layout::OPAQUE, limit);
        let counted: u32 = blocks.iter().map(|bytes| Block { bytes }.events()).sum();
        prop_assert_eq!(counted as usize, events.len());
        prop_assert_eq!(decode(&mut Decoder::new(), &blocks), Ok(events));
    }

    #[test]
    fn traffic_comes_back_from_any_sync_point(seed: u64, kinds in 1..2000u64, big_endian: bool) {
        let abi = if big_endian { BIG_32 } else { Abi::LITTLE_64 };
        let (mut encoder, mut all_along) = (Box::new(Encoder::new()), Box::new(Decoder::new()));
        for events in traffic(seed, 7000, kinds).chunks(3000) {
            encoder.restart();
            let blocks = encode(&mut encoder, events, abi, &Layout::OPAQUE, 512);
            prop_assert!(decode(&mut all_along, &blocks).unwrap() == events);
            prop_assert!(decode(&mut Decoder::new(), &blocks).unwrap() == events);
        }
    }

    #[test]
    fn altered_blocks_give_an_error_or_events_within_the_limits(
        seed: u64,
        changes in vec(any::<(usize, usize, u8)>(), 1..4),
    ) {
        let mut blocks = encode_opaque(&traffic(seed, 500, 20), 256);
        for (block, at, byte) in changes {
            let (count, blocks) = (blocks.len(), &mut blocks);
            let length = blocks[block % count].len();
            blocks[block % count][at % length] = byte;
        }
        for (cpu, _, bytes) in decode(&mut Decoder::new(), &blocks).unwrap_or_default() {
            prop_assert!(cpu < MAX_CPUS && bytes.len() <= MAX_RECORD_SIZE);
        }
    }
}

#[test]
fn the_longest_record_of_noise_fits_after_a_full_block() {
    let noise = (0u32..)
        .map(|n| n.wrapping_mul(0x9e37_79b1).rotate_left(n % 32).wrapping_pow(3) >> (n % 2 * 5));
    let longest = noise.flat_map(u32::to_le_bytes).take(MAX_RECORD_SIZE).collect::<Vec<_>>();
    let mut events = traffic(1, 1, 1);
    events.extend([
        (0, 0, longest[..6500].to_vec()),
        (1023, 0, longest.iter().rev().copied().collect()),
    ]);
    for limit in [MIN_BLOCK_SIZE, MAX_BLOCK_SIZE] {
        assert!(decode(&mut Decoder::new(), &encode_opaque(&events, limit)).unwrap() == events);
    }
}

#[test]
fn events_past_a_limit_are_refused_and_do_no_harm() {
    let mut encoder = Box::new(Encoder::new());
    let mut push =
        |cpu, bytes: &[u8]| encoder.push(cpu, 0, Record { bytes, abi: BIG_32 }, &Layout::OPAQUE);
    assert_eq!(push(MAX_CPUS, &[0; 8]), Err(EncodeError::Limit));
    assert_eq!(push(0, &vec![0; MAX_RECORD_SIZE + 1]), Err(EncodeError::Limit));
    let taken = (0..100_000).take_while(|_| push(0, &[7; 8]).is_ok()).count();
    assert_eq!(push(0, &[7; 8]), Err(EncodeError::Full));
    let block = encoder.next_block(MAX_BLOCK_SIZE).unwrap().bytes.to_vec();
    assert!(decode(&mut Decoder::new(), &[block]).unwrap() == vec![(0, 0, vec![7; 8]); taken]);
}

#[test]
fn after_a_loss_nothing_comes_until_a_sync_point() {
    let events = traffic(2, 300, 9);
    let (blocks, mut decoder) = (encode_opaque(&events, 64), Box::new(Decoder::new()));
    assert_eq!(decode(&mut decoder, &blocks[1..]), Err(DecodeError::Unsynced));
    decode(&mut decoder, &blocks[..3]).unwrap();
    decoder.lose_sync();
    assert_eq!(decode(&mut decoder, &blocks[4..]), Err(DecodeError::Unsynced));
    assert_eq!(decode(&mut decoder, &blocks), Ok(events));
}

#[test]
fn the_ends_agree_however_many_sync_points_each_has_seen() {
    let (mut encoder, mut decoder) = (Box::new(Encoder::new()), Box::new(Decoder::new()));
    for (index, events) in traffic(3, 24_000, 6).chunks(30).enumerate() {
        encoder.restart();
        let blocks = encode(&mut encoder, events, Abi::LITTLE_64, &Layout::OPAQUE, 512);
        if index % 3 != 0 {
            assert_eq!(decode(&mut decoder, &blocks).unwrap(), events);
        }
    }
}

#[test]
fn only_bytes_outside_every_field_are_dropped() {
    let text = "name: a\nID: 1\n\tfield:char small;\toffset:8;\tsize:1;\n\
                \tfield:__data_loc char[] name;\toffset:12;\tsize:4;\n\
                \tfield:__rel_loc u8[] data;\toffset:16;\tsize:4;\n";
    let layout = Layout::of(&Format::parse(text, Abi::LITTLE_64).unwrap());
    let record = |stale: u8, length: u8| {
        let fixed = [1, 0, 2, 3, 4, 5, 6, 7, 9, stale, stale, stale, 20, 0, length, 0, 30, 0, 1, 0];
        let name = (0..30).map(|at| if at < length { b'x' } else { stale });
        (0, 0, fixed.into_iter().chain(name).chain([8, stale]).collect())
    };
    let sent: Vec<Event> = (0..=255).map(|n| record(n, n % 30)).collect();
    let expected: Vec<Event> = (0..=255).map(|n| record(0, n % 30)).collect();
    let blocks = encode(&mut Encoder::new(), &sent, Abi::LITTLE_64, &layout, 512);
    assert_eq!(decode(&mut Decoder::new(), &blocks), Ok(expected));
}

/// The sample is blocks that each follow their 16-bit length. It uses every way to code a value,
/// and overflows the table of templates.
#[test]
fn the_first_releases_blocks_still_decode() {
    let events = [traffic(4, 3000, 12), traffic(5, 1500, 3000)].concat();
    let (mut rest, mut blocks) = (&include_bytes!("sample-1.bin")[..], Vec::new());
    while let Some((length, after)) = rest.split_first_chunk() {
        let block;
        (block, rest) = after.split_at(u16::from_le_bytes(*length).into());
        blocks.push(block.to_vec());
    }
    assert!(decode(&mut Decoder::new(), &blocks).unwrap() == events);
}
