//! Active messages that have arrived and wait for their handlers, in space that credits have paid for.

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ptr::NonNull;

use super::PeerId;
use super::credit::{self, Class, OVERHEAD};
use super::frame::{Head, MessageHead};
use super::tag_queue::NodeId;
use crate::memory::{Compose, RawBytes, Store};
use crate::transport::{Annex, Line, MAX_SHORT};

/// Entries and payloads start at multiples of this.
const ALIGN: usize = 8;

/// Starts an entry. After it come padding, the header, the payload and more padding.
#[repr(C)]
struct Envelope {
    /// Its class is [`ENCLOSED`] if the payload is the batch's next [`Enclosure`].
    head: MessageHead,
    from: u32,
    /// The length of the whole entry.
    size: u32,
}

const ENCLOSED: u8 = u8::MAX;
/// The longest body of a frame that takes one cell of a ring.
const SHORT_BODY: usize = MAX_SHORT - size_of::<Head<MessageHead>>();
const SHORT_WORDS: usize = (OVERHEAD + SHORT_BODY).div_ceil(ALIGN);

/// Returns the end of the entry.
///
/// # Safety
/// `entry` must have room for `SHORT_WORDS`. The body must be at most `SHORT_BODY` bytes long, and that many must be
/// readable.
#[inline(always)]
unsafe fn write_short(
    entry: *mut MaybeUninit<u64>,
    from: PeerId,
    head: MessageHead,
    body: *const u8,
) -> *mut MaybeUninit<u64> {
    let envelope = Envelope::new(from, head);
    // SAFETY: the caller's promise. A fixed length is copied quickest.
    unsafe {
        std::ptr::copy_nonoverlapping(body, entry.cast::<u8>().add(Envelope::header_start(head)), SHORT_BODY);
        let end = entry.byte_add(envelope.size as usize);
        entry.cast::<Envelope>().write(envelope);
        end
    }
}

impl Envelope {
    #[inline(always)]
    fn new(from: PeerId, head: MessageHead) -> Self {
        let size = (Self::header_start(head) + head.body_len() + ALIGN - 1) & !(ALIGN - 1);
        Self { head, from: from as u32, size: size as u32 }
    }

    #[inline(always)]
    fn header_start(head: MessageHead) -> usize {
        size_of::<Self>() + head.header_len().wrapping_neg() % ALIGN
    }
}

const _: () =
    assert!(size_of::<Envelope>().is_multiple_of(ALIGN) && size_of::<Envelope>() + 2 * ALIGN <= OVERHEAD);

/// A payload that did not come in one frame.
pub enum Enclosure {
    /// Filled.
    Stored(Store),
    /// In the sender's shared memory.
    Annexed(Annex),
    /// It is still at the sender.
    Offered { arrival: NodeId, len: usize },
}

/// Messages of one class, in the order of their arrival.
#[derive(Default)]
pub struct Batch {
    words: Vec<MaybeUninit<u64>>,
    enclosures: Vec<Enclosure>,
    /// Most batches have one, which stands apart.
    last_debt: Debt,
    earlier_debts: Vec<Debt>,
}

/// What a run of messages from one peer holds until it has been handled.
#[derive(Clone, Copy, Default)]
pub struct Debt {
    pub peer: PeerId,
    /// Each is a reference to the peer.
    pub letters: usize,
    pub price: usize,
}

/// An entry of a batch.
#[derive(Clone, Copy)]
pub struct Letter<'a>(NonNull<Envelope>, PhantomData<&'a Batch>);

impl<'a> Letter<'a> {
    #[inline(always)]
    fn envelope(self) -> &'a Envelope {
        // SAFETY: the batch has written it, and is borrowed.
        unsafe { self.0.as_ref() }
    }

    #[inline(always)]
    pub fn sender(self) -> PeerId {
        self.envelope().from as PeerId
    }

    #[inline(always)]
    pub fn body_len(self) -> usize {
        self.envelope().head.body_len()
    }

    #[inline(always)]
    pub fn id(self) -> u8 {
        self.envelope().head.id()
    }

    /// Whether its payload is the batch's next enclosure.
    #[inline(always)]
    pub fn has_enclosure(self) -> bool {
        self.envelope().head.class() == ENCLOSED
    }

    /// The header, and the payload unless that is enclosed.
    #[inline(always)]
    pub fn contents(self) -> (&'a [u8], &'a [u8]) {
        let head = self.envelope().head;
        // SAFETY: the batch has written both, one after the other.
        unsafe {
            let start = self.0.as_ptr().cast::<u8>().add(Envelope::header_start(head));
            std::slice::from_raw_parts(start, head.body_len()).split_at_unchecked(head.header_len())
        }
    }
}

/// The letters of a batch that have not been taken yet.
#[derive(Clone, Copy)]
pub struct Letters<'a> {
    next: NonNull<u8>,
    end: NonNull<u8>,
    batch: PhantomData<&'a Batch>,
}

impl<'a> Letters<'a> {
    #[inline(always)]
    pub fn peek(&self) -> Option<Letter<'a>> {
        (self.next != self.end).then_some(Letter(self.next.cast(), PhantomData))
    }

    #[inline(always)]
    pub fn next_if(&mut self, wanted: impl FnOnce(Letter<'a>) -> bool) -> Option<Letter<'a>> {
        let letter = self.peek().filter(|&letter| wanted(letter))?;
        // SAFETY: the entry lies in the batch.
        self.next = unsafe { self.next.add(letter.envelope().size as usize) };
        Some(letter)
    }
}

impl Batch {
    /// Takes the debts away. A batch that has letters has at least one.
    #[inline(always)]
    pub fn settle(&mut self, mut pay: impl FnMut(Debt)) {
        let mut debt = std::mem::take(&mut self.last_debt);
        loop {
            pay(debt);
            let Some(earlier) = self.earlier_debts.pop() else { return };
            debt = earlier;
        }
    }

    #[inline(always)]
    fn charge(&mut self, peer: PeerId, letters: usize, price: usize) {
        if self.last_debt.letters > 0 && self.last_debt.peer != peer {
            self.earlier_debts.push(std::mem::take(&mut self.last_debt));
        }
        let Debt { letters: earlier, price: owed, .. } = self.last_debt;
        self.last_debt = Debt { peer, letters: earlier + letters, price: owed + price };
    }

    #[inline(always)]
    fn push(&mut self, from: PeerId, head: MessageHead, body: RawBytes<'_>) {
        assert_eq!(body.len(), head.body_len());
        let (envelope, used) = (Envelope::new(from, head), self.words.len());
        let words = envelope.size as usize / ALIGN;
        self.words.reserve(words);
        // SAFETY: the envelope and the body lie in the words that are reserved, which need no initialising.
        unsafe {
            let entry = self.words.as_mut_ptr().add(used);
            entry.cast::<Envelope>().write(envelope);
            body.write(entry.cast::<u8>().add(Envelope::header_start(head)));
            self.words.set_len(used + words);
        }
    }

    /// Makes room for `most` short messages.
    #[inline(always)]
    pub fn begin_series(&mut self, from: PeerId, most: usize) -> Series<'_> {
        self.words.reserve(most * SHORT_WORDS);
        let next = self.words.as_mut_ptr().wrapping_add(self.words.len());
        Series { batch: self, from, next }
    }

    #[inline(always)]
    pub fn letters(&self) -> Letters<'_> {
        let next = NonNull::from(&self.words[..]).cast();
        // SAFETY: that is the end of the vector.
        Letters { next, end: unsafe { next.add(size_of_val(&self.words[..])) }, batch: PhantomData }
    }

    /// In the order of their letters.
    #[inline(always)]
    pub fn enclosures(&self) -> &[Enclosure] {
        &self.enclosures
    }
}

/// Short messages from one peer, while they are added to a batch.
pub struct Series<'a> {
    batch: &'a mut Batch,
    from: PeerId,
    next: *mut MaybeUninit<u64>,
}

impl Series<'_> {
    /// # Safety
    /// The series must have been begun for this many. The body must be at most `SHORT_BODY` bytes long, and
    /// that many must be readable.
    #[inline(always)]
    pub unsafe fn push(&mut self, head: MessageHead, body: *const u8) {
        // SAFETY: the caller's promise, and there is room for the longest entry.
        self.next = unsafe { write_short(self.next, self.from, head, body) };
    }

    #[inline(always)]
    pub fn end(self, letters: usize, price: usize) {
        // SAFETY: `next` has moved on inside the vector's room, over whole entries.
        unsafe { self.batch.words.set_len(self.next.offset_from_unsigned(self.batch.words.as_ptr())) };
        self.batch.charge(self.from, letters, price);
    }
}

/// Room on the stack of a thread that runs handlers, for a short message that finds the mailbox idle. It spares
/// that message a batch, which is a quarter of the way to its answer.
pub struct Hand([MaybeUninit<u64>; SHORT_WORDS]);

impl Hand {
    #[inline(always)]
    pub fn new() -> Self {
        Self([MaybeUninit::uninit(); SHORT_WORDS])
    }

    /// # Safety
    /// As for [`Series::push`].
    #[inline(always)]
    pub unsafe fn take(&mut self, from: PeerId, head: MessageHead, body: *const u8) -> Letter<'_> {
        // SAFETY: the caller's promise, and the room is that long.
        unsafe { write_short(self.0.as_mut_ptr(), from, head, body) };
        Letter(NonNull::from(&self.0).cast(), PhantomData)
    }
}

/// A message in a [`Hand`]. Its sender has not been charged for it yet.
pub struct Handed<'a> {
    pub letter: Letter<'a>,
    pub class: Class,
    /// The tray's spare, which is out meanwhile.
    turn: Box<Batch>,
    answer: Line,
}

struct Tray {
    waiting: Box<Batch>,
    /// Absent while a batch is out being handled, which keeps the handlers of a class in order.
    spare: Option<Box<Batch>>,
    /// The handler of the last message that came alone has sent something.
    has_answered: bool,
}

pub struct Mailbox {
    trays: [Tray; 2],
    /// Where the answer to a lone message would go. Claimed on arrival, the peer would have it back before that.
    pub answer: Option<Line>,
}

impl Mailbox {
    pub fn new() -> Self {
        let trays = [(); 2].map(|()| Tray {
            waiting: Box::default(),
            spare: Some(Box::default()),
            has_answered: false,
        });
        Self { trays, answer: None }
    }

    #[inline(always)]
    pub fn park(&mut self, class: Class, from: PeerId, head: MessageHead, body: RawBytes<'_>) {
        let waiting = &mut self.trays[class as usize].waiting;
        waiting.push(from, head, body);
        waiting.charge(from, 1, credit::price(class, body.len()));
    }

    /// The batch that arrivals join.
    #[inline(always)]
    pub fn waiting(&mut self, class: Class) -> &mut Batch {
        &mut self.trays[class as usize].waiting
    }

    pub fn park_enclosed(
        &mut self,
        class: Class,
        from: PeerId,
        id: u8,
        header: RawBytes<'_>,
        payload: Enclosure,
    ) {
        let head = MessageHead::new(ENCLOSED, id, header.len(), 0);
        let waiting = &mut self.trays[class as usize].waiting;
        waiting.push(from, head, header);
        let price = match &payload {
            Enclosure::Stored(store) => credit::price(class, header.len() + store.raw().len()),
            Enclosure::Annexed(annex) => credit::price(class, header.len() + annex.raw().len()),
            Enclosure::Offered { .. } => credit::OFFER_PRICE,
        };
        waiting.charge(from, 1, price);
        waiting.enclosures.push(payload);
    }

    #[inline]
    pub fn is_ready(&self, class: Class) -> bool {
        let tray = &self.trays[class as usize];
        !tray.waiting.words.is_empty() && tray.spare.is_some()
    }

    /// Whether nothing waits, and nothing is being handled.
    #[inline(always)]
    pub fn is_idle(&self) -> bool {
        self.trays.iter().all(|tray| tray.waiting.words.is_empty() && tray.spare.is_some())
    }

    /// Keeps other handlers of the class from running until [`end_turn`](Self::end_turn). The mailbox must be idle.
    ///
    /// The peer watches the `answer` line, and takes it back some 30 ns after a claim. So the claim comes before the
    /// handler only if that will probably answer by itself.
    #[inline(always)]
    pub fn take_turn<'a>(&mut self, class: Class, letter: Letter<'a>, answer: Line) -> Handed<'a> {
        let tray = &mut self.trays[class as usize];
        if tray.has_answered {
            answer.claim();
        }
        Handed { letter, class, answer, turn: tray.spare.take().expect("no batch is out") }
    }

    #[inline(always)]
    pub fn end_turn(&mut self, Handed { class, answer, turn, .. }: Handed<'_>, has_answered: bool) {
        if !has_answered {
            answer.claim();
        }
        self.trays[class as usize].has_answered = has_answered;
        self.put_spare(class, turn);
    }

    #[inline(always)]
    fn put_spare(&mut self, class: Class, batch: Box<Batch>) {
        // There is none, and dropping that would take a test.
        std::mem::forget(self.trays[class as usize].spare.replace(batch));
    }

    /// What is waiting. The class must be ready.
    #[inline]
    pub fn take(&mut self, class: Class) -> Box<Batch> {
        if let Some(line) = self.answer.take() {
            line.claim();
        }
        let tray = &mut self.trays[class as usize];
        std::mem::replace(&mut tray.waiting, tray.spare.take().expect("no batch is out"))
    }

    #[inline]
    pub fn give_back(&mut self, class: Class, mut batch: Box<Batch>) {
        batch.words.clear();
        if !batch.enclosures.is_empty() {
            batch.enclosures.clear();
        }
        self.put_spare(class, batch);
    }
}
