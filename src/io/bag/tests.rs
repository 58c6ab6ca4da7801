//! Reading of files that the `mcap` crate wrote, whole, cut and damaged.

use std::io::Cursor;

use ::mcap::records::MessageHeader;
use ::mcap::{Compression, WriteOptions};
use proptest::prelude::*;

use super::*;

const FORMS: [Option<Compression>; 3] = [None, Some(Compression::Zstd), Some(Compression::Lz4)];

fn payload(log_time: u64) -> Vec<u8> {
    [&[0, 1, 0, 0], &log_time.to_le_bytes()[..], &[7; 40]].concat()
}

fn writer(compression: Option<Compression>, times: &[u64]) -> ::mcap::Writer<Cursor<Vec<u8>>> {
    let options = WriteOptions::new().compression(compression).compression_threads(0).chunk_size(Some(150));
    let mut writer = options.create(Cursor::new(Vec::new())).unwrap();
    let schema = writer.add_schema("pkg/Type", "ros2msg", b"").unwrap();
    let channel_id = writer.add_channel(schema, "/a", "cdr", &BTreeMap::new()).unwrap();
    for &log_time in times {
        let header = MessageHeader { channel_id, sequence: 0, log_time, publish_time: log_time };
        writer.write_to_known_channel(&header, &payload(log_time)).unwrap();
    }
    writer
}

fn file(compression: Option<Compression>, times: &[u64]) -> Vec<u8> {
    let mut writer = writer(compression, times);
    writer.finish().unwrap();
    writer.into_inner().into_inner()
}

/// The log times of the messages, each checked against its payload, and the number of faults.
fn read(bytes: Vec<u8>) -> (Vec<u64>, usize) {
    let mut source = Source::new(Cursor::new(bytes)).unwrap();
    let index = mcap::Index::read(&mut source);
    let (mut times, mut faults) = (Vec::new(), index.contents().faults.len());
    let _ = mcap::read(&mut source, &index, &["/a".into()].into(), &mut |message| {
        match message {
            Ok(message) if message.data == payload(message.log_time) => times.push(message.log_time),
            Ok(message) => panic!("wrong bytes at {}", message.log_time),
            Err(_) => faults += 1,
        }
        ControlFlow::Continue(())
    });
    (times, faults)
}

#[test]
fn a_file_cut_anywhere_gives_a_growing_prefix_and_one_fault() {
    let times: Vec<u64> = (0..8).collect();
    for compression in FORMS {
        let (whole, mut most) = (file(compression, &times), 0);
        for length in 0..=whole.len() {
            let (found, faults) = read(whole[..length].to_vec());
            assert!(found.len() >= most && times.starts_with(&found), "{compression:?} cut at {length}");
            assert_eq!(faults, usize::from(length < whole.len()), "{compression:?} cut at {length}");
            most = found.len();
        }
        assert_eq!(most, times.len());
    }
}

#[test]
fn a_chunk_that_its_writer_never_closed_gives_its_messages() {
    let unclosed = writer(None, &[1, 2, 3, 4]).into_inner().into_inner();
    assert_eq!(read(unclosed), (vec![1, 2, 3, 4], 1));
}

#[test]
fn a_cut_chunk_gives_every_message_that_its_compressor_can_unpack() {
    let times: Vec<u64> = (0..20_000).collect();
    let options = WriteOptions::new().compression_threads(0).chunk_size(None);
    let mut writer = options.compression(Some(Compression::Zstd)).create(Cursor::new(Vec::new())).unwrap();
    let channel_id = writer.add_channel(0, "/a", "cdr", &BTreeMap::new()).unwrap();
    for &log_time in &times {
        let header = MessageHeader { channel_id, sequence: 0, log_time, publish_time: log_time };
        writer.write_to_known_channel(&header, &payload(log_time)).unwrap();
    }
    let chunk = writer.finish().unwrap().chunk_indexes.remove(0);
    let start = chunk.compressed_data_offset().unwrap() as usize;
    let cut = &writer.into_inner().into_inner()[..start + chunk.compressed_size as usize / 2];

    let mut unpacked = Vec::new();
    assert!(zstd::stream::copy_decode(&cut[start..], &mut unpacked).is_err());
    let is_payload = |bytes: &&[u8]| bytes.starts_with(&[0, 1, 0, 0]) && bytes[12..] == [7; 40];
    let whole = unpacked.windows(payload(0).len()).filter(is_payload).count();
    assert!(whole > 1000);
    assert_eq!(read(cut.to_vec()), (times[..whole].to_vec(), 1));
}

#[test]
fn metadata_that_is_an_alias_bomb_is_an_error_or_harmless() {
    let mut text = String::from("a0: &a0 [x, x, x, x, x, x, x, x]\n");
    (1..12).for_each(|n| text += &format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(8)));
    text += "rosbag2_bagfile_information: {relative_file_paths: *a11}";
    assert!(layout::parse_metadata(&text).is_err());
    fuzz_bag_metadata("[".repeat(10_000).as_bytes());
}

proptest! {
    #![proptest_config(crate::data::frame::testing::config(200))]

    #[test]
    fn messages_come_in_time_order_however_they_were_written(
        times in prop::collection::vec(0..50u64, 0..30), form in 0..3usize, packed: bool,
    ) {
        let bytes = file(FORMS[form], &times);
        let bytes = if packed { zstd::encode_all(&bytes[..], 1)? } else { bytes };
        let mut sorted = times;
        sorted.sort_unstable();
        prop_assert_eq!(read(bytes), (sorted, 0));
    }

    #[test]
    fn a_changed_byte_never_gives_wrong_data_or_a_silent_loss(
        form in 0..3usize, at: prop::sample::Index, flip in 1..=255u8,
    ) {
        let times: Vec<u64> = (0..8).collect();
        let mut bytes = file(FORMS[form], &times);
        *at.get_mut(&mut bytes) ^= flip;
        fuzz_mcap(&bytes);
        let (found, faults) = read(bytes);
        prop_assert!(found == times || faults > 0);
    }
}
