//! One watch of one replica, which can be any distance behind.

use std::{collections::VecDeque, rc::Rc};

use berth_index::{Event, Index, Object, Source};
use jiff::Timestamp;

use crate::api::{Api, Stored};

#[derive(Debug)]
enum Item {
    Listing,
    Object(Rc<Stored>),
    Listed,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Link {
    Unlisted,
    Open,
    Broken,
    Missing,
}

/// A watch.
#[derive(Debug)]
pub(crate) struct Feed {
    pub source: Source,
    /// The index has been shown every change up to this revision.
    pub shown: u64,
    /// Whether it shows nothing new, with no sign of trouble.
    pub is_stalled: bool,
    resource: String,
    link: Link,
    /// It cannot connect before this time.
    down_until: Timestamp,
    /// The rest of a list, and the revision that the list is of.
    list: VecDeque<Item>,
    listed_at: u64,
}

impl Feed {
    pub fn new(source: Source) -> Self {
        Self {
            source,
            shown: 0,
            is_stalled: false,
            resource: source.plural(),
            link: Link::Unlisted,
            down_until: Timestamp::MIN,
            list: VecDeque::new(),
            listed_at: 0,
        }
    }

    /// Breaks the connection until a time.
    pub fn cut(&mut self, until: Timestamp) -> Event {
        self.down_until = until;
        if self.link == Link::Open && self.list.is_empty() {
            self.link = Link::Broken;
        } else if self.link != Link::Broken {
            self.expire();
        }
        Event::Lost(self.source, "the connection broke".into())
    }

    /// Lets it connect again at once.
    pub fn mend(&mut self) {
        self.down_until = Timestamp::MIN;
        self.is_stalled = false;
    }

    /// Makes it list again, as after a 410.
    pub fn expire(&mut self) {
        self.link = Link::Unlisted;
        self.list.clear();
    }

    /// Goes on from where an earlier watch of the source has come to, with no list.
    pub fn resume_from(&mut self, revision: u64) {
        self.link = Link::Broken;
        self.shown = revision;
    }

    /// Whether a whole list has been shown, and the watch could go on from there.
    pub fn can_resume(&self) -> bool {
        matches!(self.link, Link::Open | Link::Broken) && self.list.is_empty()
    }

    /// The next piece of news, if there is any.
    pub fn next(&mut self, api: &Api, index: &Index) -> Option<Event> {
        if self.is_stalled || api.now < self.down_until {
            return None;
        }
        if !api.serves(&self.resource) {
            let is_news = self.link != Link::Missing;
            self.link = Link::Missing;
            self.list.clear();
            return is_news.then_some(Event::Missing(self.source));
        }
        match std::mem::replace(&mut self.link, Link::Open) {
            Link::Broken => return Some(Event::Resumed(self.source)),
            Link::Unlisted | Link::Missing => self.start_list(api),
            Link::Open => {}
        }
        match self.list.pop_front() {
            Some(Item::Listing) => Some(Event::Listing(self.source)),
            Some(Item::Object(object)) => Some(index.read(self.source, &object.json).into()),
            Some(Item::Listed) => {
                self.shown = self.listed_at;
                Some(Event::Listed(self.source))
            }
            None => self.next_change(api, index),
        }
    }

    fn start_list(&mut self, api: &Api) {
        let mut objects = api.list(self.source);
        objects.retain(|object| self.selects(object));
        self.list.push_back(Item::Listing);
        self.list.extend(objects.into_iter().map(Item::Object));
        self.list.push_back(Item::Listed);
        self.listed_at = api.revision();
    }

    fn next_change(&mut self, api: &Api, index: &Index) -> Option<Event> {
        for change in api.changes(&self.resource, self.shown) {
            self.shown = change.revision;
            if !self.selects(&change.object) {
                continue;
            }
            let object = if change.is_removal {
                Object::deleted(self.source, &change.object.json)
            } else {
                index.read(self.source, &change.object.json)
            };
            return Some(object.into());
        }
        None
    }

    /// The index itself passes over pods in the wrong phase, and the simulation makes no other object that a selector
    /// would leave out.
    fn selects(&self, object: &Stored) -> bool {
        match self.source {
            Source::Webhooks(which) => object.key == which.name(),
            _ => true,
        }
    }
}
