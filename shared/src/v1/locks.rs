//! Who asks for a mutex, and who holds it.

use super::account::STALL_NS;
use super::signal::Peer;
use super::step::Step;
use super::{Class, Culprit, LockWait, Name, Ns};

impl Step<'_> {
    pub fn acquire(&mut self, lock: u64) {
        let Some(slot) = self.thread(self.pid, Class::Cobalt) else { return };
        self.goes_on(slot);
        self.life(slot).lock = Some(self.lock_wait(lock));
    }

    fn lock_wait(&self, lock: u64) -> LockWait {
        LockWait { cpu: self.index as u32, at_ns: self.at as u64, lock, ..LockWait::default() }
    }

    /// The first boost is the holder's; later ones are of the threads that it waits for.
    pub fn boost(&mut self, holder: &Peer<'_>) {
        let (at, slot) = (self.at, self.threads.find(self.pid).filter(|_| holder.pid != self.pid));
        let asked = slot.and_then(|slot| self.life(slot).lock.as_mut());
        if let Some(lock) =
            asked.filter(|lock| lock.boosted_to.is_none() && at - (lock.at_ns as Ns) < 5 * STALL_NS)
        {
            lock.holder = Culprit::Task { pid: holder.pid, name: Name::new(holder.name) };
            lock.boosted_to = Some(holder.priority);
        }
    }

    /// A Linux task inherits priority from the current one, which is about to wait for its lock;
    /// or gives it back, with the lock.
    #[cold]
    pub fn linux_priority(&mut self, task: &Peer<'_>, was: i16) {
        let boosted = &mut self.shared.boosted;
        if task.priority == 0 {
            boosted.retain(|&pid| pid != task.pid);
        } else if was == 0 && boosted.push(task.pid).is_err() {
            boosted.remove(0);
            let _ = boosted.push(task.pid);
        }
        if task.priority > was {
            self.linux_boost(task);
        } else {
            self.cpu().unlocked_at = Some(self.at);
        }
    }

    fn linux_boost(&mut self, holder: &Peer<'_>) {
        let fresh = self.lock_wait(0);
        let Some(slot) = self.threads.find(self.pid).filter(|_| holder.pid != self.pid) else {
            return;
        };
        let life = self.life(slot);
        if life.thread.class != Class::Cobalt {
            life.lock.take_if(|lock| fresh.at_ns - lock.at_ns > STALL_NS as u64);
            life.lock.get_or_insert(fresh);
            self.boost(holder);
        }
    }
}
