//! A reader or writer keeps neither what it has passed on, nor the room that one huge event took.

use agui_wire::codec::{Format, Reader, Writer};
use agui_wire::{Diagnostics, Event, Limits};

use crate::support::stream::{FORMATS, write};

const MIB: usize = 1 << 20;

/// A stream of one event whose text has an escape, so that JSON cannot lend it.
fn token(format: Format, len: usize) -> Vec<u8> {
    let event = Event::text_message_content("m", "a".repeat(len) + "\n");
    write(format, &[event])
}

fn feed(reader: &mut Reader, input: &[u8]) {
    let mut diagnostics = Diagnostics::new();
    for piece in input.chunks(64 << 10) {
        reader.push(piece);
        while reader.read(&mut diagnostics).unwrap().is_some() {}
    }
}

#[test]
fn a_long_stream_whose_pieces_end_inside_events_takes_little_room() {
    for format in FORMATS {
        let input = token(format, 10_007).repeat(200);
        let mut reader = Reader::new(format, Limits::default());
        let counted = allocation_counter::measure(|| feed(&mut reader, &input));
        assert!(counted.bytes_max < MIB as u64 / 2, "{format:?} {counted:?}");
    }
}

#[test]
fn a_reader_gives_back_the_room_of_a_huge_event() {
    for format in FORMATS {
        let (huge, small) = (token(format, 5 * MIB), token(format, 1));
        let mut reader = Reader::new(format, Limits::default());
        let counted = allocation_counter::measure(|| {
            feed(&mut reader, &huge);
            feed(&mut reader, &small);
        });
        assert!(counted.bytes_current < 10_000, "{format:?} {counted:?}");
    }
}

#[test]
fn a_reader_keeps_the_room_of_a_large_event() {
    for format in FORMATS {
        let (large, small) = (token(format, MIB / 4), token(format, 1));
        let mut reader = Reader::new(format, Limits::default());
        let mut round = || [&large, &small].map(|input| feed(&mut reader, input));
        (0..3).for_each(|_| _ = round());
        let counted = allocation_counter::measure(|| _ = round());
        assert_eq!(counted.count_total, 0, "{format:?}");
    }
}

#[test]
fn a_cleared_writer_gives_back_the_room_of_a_huge_event() {
    let event = Event::text_message_content("m", "a".repeat(6 * MIB));
    let mut writer = Writer::new(Format::Frames, Limits::default());
    let counted = allocation_counter::measure(|| {
        writer.write(&event, &mut Diagnostics::new()).unwrap();
        writer.clear();
    });
    assert!(counted.bytes_current <= 4 * MIB as i64, "{counted:?}");
}
