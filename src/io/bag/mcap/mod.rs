//! Reads an MCAP file's messages in the order of their log times, a few chunks at a time.

mod index;
mod records;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::io;
use std::ops::ControlFlow;
use std::sync::Arc;

use mcap::records::{Record, op};

use super::contents::{Message, OnMessage, TopicNames};
use super::unpack::Source;
use index::Block;
pub(super) use index::Index;

/// Chunks overlap in time, so messages wait here for their turn. Past this size the earliest goes
/// out at once, even if that is out of order, so that memory stays bounded.
const MAX_WAITING_BYTES: usize = 256 << 20;
/// A message that would wait while this many other blocks are loaded is put off, and its block is loaded again in the
/// next round. One stray early message in each chunk would otherwise bring the whole file into memory.
const OVERLAP: usize = 8;
/// In the last round nothing is put off, so no file is read more often than this.
const ROUNDS: usize = 4;

#[derive(Default)]
struct Waiting {
    /// By log time, then by order of arrival.
    messages: BTreeMap<(u64, u64), Message>,
    arrived: u64,
    bytes: usize,
}

impl Waiting {
    fn cost(message: &Message) -> usize {
        message.data.len() + size_of::<Message>()
    }

    fn push(&mut self, message: Message) {
        self.arrived += 1;
        self.bytes += Self::cost(&message);
        self.messages.insert((message.log_time, self.arrived), message);
    }

    fn release(&mut self, until: u64, on_message: &mut OnMessage<'_>) -> ControlFlow<()> {
        while let Some(first) = self.messages.first_entry() {
            if first.key().0 > until && self.bytes <= MAX_WAITING_BYTES {
                break;
            }
            let message = first.remove();
            self.bytes -= Self::cost(&message);
            on_message(Ok(message))?;
        }
        ControlFlow::Continue(())
    }
}

/// A block that is still to be loaded, for its messages from the log time `from` on.
struct Visit<'a> {
    block: &'a Block,
    from: u64,
    /// No message before this time is in it, or in any later visit.
    due: u64,
}

fn in_turn<'a>(mut visits: Vec<Visit<'a>>, source: &Source) -> VecDeque<Visit<'a>> {
    visits.iter_mut().for_each(|visit| visit.due = visit.from.max(visit.block.earliest));
    if source.size().is_some() {
        visits.sort_by_key(|visit| (visit.due, visit.block.start));
    } else {
        // A compressed file is read front to back, so a block is due when any later one is.
        visits.sort_by_key(|visit| visit.block.start);
        for at in (1..visits.len()).rev() {
            visits[at - 1].due = visits[at - 1].due.min(visits[at].due);
        }
    }
    visits.into()
}

/// Gives `on_message` each message on `topics`, and an error for each block that cannot be read.
pub(super) fn read(
    source: &mut Source,
    index: &Index,
    topics: &TopicNames,
    on_message: &mut OnMessage<'_>,
) -> ControlFlow<()> {
    let wanted: HashMap<u16, &Arc<str>> =
        index.channels.values().filter_map(|channel| Some((channel.id, topics.get(&*channel.topic)?))).collect();
    let mut visits: Vec<Visit<'_>> = (index.blocks.iter())
        .filter(|block| block.channels.is_empty() || block.channels.iter().any(|id| wanted.contains_key(id)))
        .map(|block| Visit { block, from: 0, due: 0 })
        .collect();

    let (mut waiting, mut reported) = (Waiting::default(), false);
    for round in 1..=ROUNDS {
        let (mut queue, mut first_put_off) = (in_turn(std::mem::take(&mut visits), source), u64::MAX);
        while let Some(Visit { block, from, due }) = queue.pop_front() {
            if due > first_put_off {
                visits.push(Visit { block, from, due });
                continue;
            }
            waiting.release(due, on_message)?;
            let horizon = queue.get(OVERLAP).filter(|_| round < ROUNDS).map_or(u64::MAX, |later| later.due);
            let mut put_off = None::<u64>;
            let loaded = load(source, block, |opcode, body| {
                if opcode == op::MESSAGE
                    && let Some(Record::Message { header, data }) = records::parse(opcode, body)?
                    && let Some(&topic) = wanted.get(&header.channel_id)
                {
                    match header.log_time {
                        time if time < from => {}
                        time if time > horizon => put_off = Some(put_off.map_or(time, |other| other.min(time))),
                        log_time => waiting.push(Message { topic: topic.clone(), log_time, data: data.into() }),
                    }
                }
                Ok(())
            });
            if let Some(from) = put_off {
                first_put_off = first_put_off.min(from);
                visits.push(Visit { block, from, due });
            } else if let Err(error) = loaded {
                reported = true;
                on_message(Err(io::Error::other(format!("at byte {}, {error}", block.start))))?;
            }
        }
    }
    waiting.release(u64::MAX, on_message)?;

    let stated = wanted.keys().filter_map(|id| index.counts.get(id)).sum::<u64>();
    if waiting.arrived < stated && !reported {
        let found = waiting.arrived;
        let problem = format!("its summary counts {stated} messages, and its index leads to {found}");
        on_message(Err(io::Error::other(format!("{problem}\n  `mcap recover` writes a new index"))))?;
    }
    ControlFlow::Continue(())
}

fn load(source: &mut Source, block: &Block, mut take: impl FnMut(u8, &[u8]) -> io::Result<()>) -> io::Result<()> {
    source.seek(block.start)?;
    while source.position() < block.end {
        match records::read_prefix(source)? {
            // The index has already reported a chunk that is cut off.
            (op::CHUNK, _) => drop(records::read_chunk(source, &mut take)?),
            (op::MESSAGE, length) => take(op::MESSAGE, &records::read_body(source, length)?)?,
            _ => return Err(io::Error::other(records::DAMAGED_CHUNK)),
        }
    }
    Ok(())
}
