//! One handler for each call. These run on the loop, and leave the disk to jobs.

use std::sync::Arc;
use std::time::Instant;

use agentsd_runtime::driver::Call;
use agentsd_runtime::syscalls::{Empty, Syscall, fs};
use agentsd_runtime::{Error, FilePath, Result};

use crate::access::{Access, LastLink};
use crate::background::Interest;
use crate::claims::Needs;
use crate::content::{Content, Spool};
use crate::lines::{self, TextFile};
use crate::read::{Cursor, Reader, Span};
use crate::schedule::Request;
use crate::tree::Scope;
use crate::{
    Files, consume, delete, describe, excerpt, expand, glob, grep, mkdir, patch, rename, watch,
    write,
};

impl fs::Handlers for Files {
    async fn read(&self, args: fs::Read, call: &mut Call<fs::Read>) -> Result<fs::Contents> {
        let span = Span { offset: args.offset.unwrap_or(0), length: args.length };
        let request = self.request(call, [args.path], LastLink::Follow);
        if args.stream == Some(true) {
            return self.stream(&request, span, call).await;
        }
        let Request { policy, paths: [path], .. } = &request;
        if let Some(contents) = policy.shortcut.read(&policy.grant.workspace, path, span) {
            return Ok(contents);
        }
        let job = move |request: &Request<1>| {
            let began = Instant::now();
            let (view, place) = request.resolve(Access::Read)?;
            if view.workspace().is_some_and(|workspace| place.path().starts_with(workspace)) {
                request.policy.shortcut.learn(view, began);
            }
            Reader::open(place, span)?.whole()
        };
        self.scheduler.look(&request, job).await
    }

    async fn write(&self, args: fs::Write, call: &mut Call<fs::Write>) -> Result<fs::Written> {
        let append = args.append == Some(true);
        let largest = call.grant().limits.max_file_bytes;
        let options = write::Options { append, parents: args.parents == Some(true), largest };
        let request = self.request(call, [args.path], LastLink::Follow);
        let (claims, session) = (&self.scheduler.claims, call.session());

        // Which file an append means is known only once its links are followed. So a connection's
        // appends are planned one by one, and then line up by file, in the order that they came.
        let arrival = append.then(|| claims.enter(Needs::only(("appends", session))));
        let arrival = match arrival {
            Some(ticket) => Some(ticket.granted().await),
            None => None,
        };
        let (plan, spelling) = self.scheduler.plan(&request).await?;
        let line = claims.enter(Needs::only(("writes", session, &plan.file)));
        drop((arrival, spelling));
        // An upload that replaces the file counts from its end, and nothing has to wait for that.
        let _turn = Some(line.granted().await).filter(|_| append || args.data.is_some());

        let content = match args.data {
            Some(data) => Content::Whole(data.0),
            None => Content::Uploaded(self.receive(&request, options, call).await?),
        };
        let written = content.size();
        let effect = move |_: &_, [place]: &[_; 1]| write::write(place, &content, options);
        self.scheduler.carry_out(call, request, plan, effect).await?;
        Ok(fs::Written { written })
    }

    async fn delete(&self, args: fs::Delete, call: &mut Call<fs::Delete>) -> Result<Empty> {
        let recursive = args.recursive == Some(true);
        let request = self.request(call, [args.path], LastLink::Keep);
        let effect = move |view: &_, [place]: &[_; 1]| delete::delete(view, place, recursive);
        self.scheduler.change(call, request, effect).await.map(|()| Empty {})
    }

    async fn rename(&self, args: fs::Rename, call: &mut Call<fs::Rename>) -> Result<Empty> {
        let overwrite = args.overwrite == Some(true);
        let request = self.request(call, [args.from, args.to], LastLink::Keep);
        let effect = move |view: &_, [from, to]: &[_; 2]| rename::rename(view, from, to, overwrite);
        self.scheduler.change(call, request, effect).await.map(|()| Empty {})
    }

    async fn stat(&self, args: fs::Stat, call: &mut Call<fs::Stat>) -> Result<fs::Metadata> {
        let follows = args.follow_symlinks.unwrap_or(true);
        let last = if follows { LastLink::Follow } else { LastLink::Keep };
        let job = |request: &Request<1>| {
            let (_, place) = request.resolve(Access::Describe)?;
            describe::stat(&place).map_err(|cause| place.failed("stat", cause))
        };
        self.scheduler.look(&self.request(call, [args.path], last), job).await
    }

    async fn list(&self, args: fs::List, call: &mut Call<fs::List>) -> Result<fs::Listing> {
        let limit = match args.limit.map(usize::try_from) {
            None => describe::DEFAULT_PAGE,
            Some(Ok(0)) => return Err(Error::invalid("fs.list: `limit` is 0; pass 1 or more")),
            Some(limit) => limit.unwrap_or(usize::MAX).min(describe::LARGEST_PAGE),
        };
        let after = args.after.unwrap_or_default();
        let job = move |request: &Request<1>| {
            let (view, place) = request.resolve(Access::Read)?;
            let listing = describe::list(&view, &place, after.as_os_str(), limit);
            listing.map_err(|cause| place.failed("list", cause))
        };
        self.scheduler.look(&self.request(call, [args.dir], LastLink::Follow), job).await
    }

    async fn mkdir(&self, args: fs::Mkdir, call: &mut Call<fs::Mkdir>) -> Result<Empty> {
        let (parents, exist_ok) = (args.parents == Some(true), args.exist_ok == Some(true));
        let request = self.request(call, [args.path], LastLink::Follow);
        let effect = move |_: &_, [place]: &[_; 1]| mkdir::mkdir(place, parents, exist_ok);
        self.scheduler.change(call, request, effect).await.map(|()| Empty {})
    }

    async fn watch(&self, args: fs::Watch, call: &mut Call<fs::Watch>) -> Result<Empty> {
        let request = self.request(call, [args.path], LastLink::Follow);
        // What was watched before a crash may be gone by now, and may come back.
        let must_exist = call.cursor::<bool>()?.is_none();
        let scope = self.scope(&request, must_exist).await?;
        let (crew, hub) = (self.background.crew(&request.policy), self.hub.get()?);
        let watcher = watch::Watcher::new(hub, request.policy, scope, args.recursive == Some(true));
        watch::watch(&crew, watcher, call).await
    }

    async fn glob(&self, args: fs::Glob, call: &mut Call<fs::Glob>) -> Result<fs::Walked> {
        let request = self.request(call, [args.path], LastLink::Follow);
        let crew = self.background.crew(&request.policy);
        let folds_case = args.case_sensitive == Some(false);
        let pattern = crew.start(move || glob::Pattern::compile(&args.pattern, folds_case)).await?;
        glob::glob(&crew, self.scope(&request, true).await?, pattern, call).await
    }

    async fn grep(&self, args: fs::Grep, call: &mut Call<fs::Grep>) -> Result<fs::Searched> {
        let request = self.request(call, [args.path.clone()], LastLink::Follow);
        let crew = self.background.crew(&request.policy);
        let query = crew.start(move || grep::Query::compile(&args)).await?;
        grep::grep(&crew, self.scope(&request, true).await?, query, call).await
    }

    async fn view(&self, args: fs::View, call: &mut Call<fs::View>) -> Result<fs::Excerpt> {
        let (window, encoding) =
            (excerpt::Window::of(&args)?, lines::encoding(args.encoding.as_deref())?);
        let request = self.request(call, [args.path], LastLink::Follow);
        self.scan(&request, encoding, move |file| window.show(file)).await
    }

    async fn patch(&self, args: fs::Patch, call: &mut Call<fs::Patch>) -> Result<fs::Patched> {
        let request = self.request(call, [args.path.clone()], LastLink::Follow);
        let patch = patch::Patch::of(args, call.grant().limits.max_file_bytes)?;
        self.scheduler.change(call, request, move |_, [place]| patch.apply(place)).await
    }

    async fn expand(&self, args: fs::Expand, call: &mut Call<fs::Expand>) -> Result<fs::Expanded> {
        let base = args.base.unwrap_or_default();
        let parse = move || Ok((expand::references(&args.text)?, args.text));
        let (references, template) = self.scheduler.workers.run(parse).await?;
        let (mut text, mut copied) = (String::new(), 0);
        for reference in references {
            text += &template[copied..reference.span.start];
            copied = reference.span.end;
            let request = self.request(call, [base.join(&reference.path).into()], LastLink::Follow);
            text = self.scan(&request, None, move |file| reference.add_to(text, file)).await?;
        }
        Ok(fs::Expanded { text: text + &template[copied..] })
    }

    async fn consume(
        &self,
        args: fs::Consume,
        call: &mut Call<fs::Consume>,
    ) -> Result<fs::Consumed> {
        let request = self.request(call, [args.path], LastLink::Follow);
        let effect = |view: &_, [place]: &[_; 1]| consume::consume(view, place);
        Ok(fs::Consumed { data: self.scheduler.change(call, request, effect).await?.into() })
    }
}

impl Files {
    fn request<const N: usize>(
        &self,
        call: &Call<impl Syscall>,
        paths: [FilePath; N],
        last: LastLink,
    ) -> Request<N> {
        let policy = self.policies.of(call.agent(), call.grant());
        Request { policy, paths: paths.map(|path| path.0), last }
    }

    async fn scope(&self, request: &Request<1>, must_exist: bool) -> Result<Arc<Scope>> {
        let state_dir = self.state_dir.clone();
        let job = move |request: &Request<1>| {
            let (view, place) = request.resolve(Access::Read)?;
            if must_exist {
                place.existing().map_err(|cause| place.failed("look at", cause))?;
            }
            Ok(Arc::new(Scope::new(view, place, state_dir)))
        };
        self.scheduler.look(request, job).await
    }

    /// Has `job` go through a text file: at once if that is small, and else in the background.
    async fn scan<T: Send + 'static>(
        &self,
        request: &Request<1>,
        encoding: Option<lines::Encoding>,
        job: impl FnOnce(&mut TextFile) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let interest = Interest::default();
        let wanted = interest.wanted();
        let open = move |request: &Request<1>| {
            let file = TextFile::open(request.resolve(Access::Read)?.1, encoding, wanted)?;
            Ok(if file.is_small() { Ok(file.use_up(job)?) } else { Err((file, job)) })
        };
        match self.scheduler.look(request, open).await? {
            Ok(result) => Ok(result),
            Err((file, job)) => {
                self.background.crew(&request.policy).start(move || file.use_up(job)).await
            }
        }
    }

    async fn stream(
        &self,
        request: &Request<1>,
        span: Span,
        call: &mut Call<fs::Read>,
    ) -> Result<fs::Contents> {
        let cursor = call.cursor::<Cursor>()?;
        let open = move |request: &Request<1>| Reader::open(request.resolve(Access::Read)?.1, span);
        let mut reader = self.scheduler.look(request, open).await?;
        if let Some(cursor) = cursor {
            reader.resume(&cursor)?;
        }
        while !reader.is_done() {
            let data;
            (data, reader) =
                self.scheduler.look(request, move |_| Ok((reader.chunk()?, reader))).await?;
            if !data.is_empty() {
                call.send(fs::Chunk { data: data.into() }, reader.cursor()).await?;
            }
        }
        Ok(fs::Contents { data: None, size: reader.size() })
    }

    async fn receive(
        &self,
        request: &Request<1>,
        options: write::Options,
        call: &mut Call<fs::Write>,
    ) -> Result<Spool> {
        let state_dir = self.state_dir.clone();
        let begin = move |request: &Request<1>| {
            let (_, place) = request.resolve(Access::Change)?;
            write::foresee(&place, options)?;
            Spool::new(place, options, &state_dir)
        };
        let mut spool = self.scheduler.look(request, begin).await?;
        while let Some(fs::Chunk { data }) = call.receive().await? {
            spool = self.scheduler.workers.run(move || spool.with(&data)).await?;
        }
        Ok(spool)
    }
}
