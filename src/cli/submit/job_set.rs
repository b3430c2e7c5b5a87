//! Submits a set of jobs in batches: an array, the documents of a job file, or an array of each document.
//!
//! The set's label and each job's request id derive from one request id, so repeating the command creates only the
//! jobs that are missing.

use std::{collections::BTreeMap, process::ExitCode};

use anyhow::ensure;
use prost::Message;

use super::{
    array::{ArrayIndexes, INDEX_LABEL, MAX_SET_SIZE},
    options::SubmitOptions,
    set_progress,
    wait_mode::WaitMode,
};
use crate::{
    cli::{
        client::{CallError, Client, MAX_BATCH_ITEMS},
        digest::compute_short_digest,
        job_args::{self, JobInput},
        output::{self, OutputFormat},
        usage_error::UsageError,
    },
    pb::{self, submit_job_request::Source, submit_result::Outcome},
};

const SET_LABEL: &str = "schedgate.set";
const INDEX_VARIABLE: &str = "SCHEDGATE_ARRAY_INDEX";

/// A batch ends with the job that exceeds one of these, so that it is within the gateway's limits on bytes, elements
/// and labels.
const MAX_BATCH_BYTES: usize = 512 << 10;
const MAX_BATCH_LABELS: usize = 10_000;
const MAX_PRINTED_REJECTIONS: usize = 5;

pub struct JobSet<'a> {
    documents: Vec<JobInput>,
    /// `[None]` without `--array`.
    array_indexes: Vec<Option<u64>>,
    options: &'a SubmitOptions,
    request_id: String,
    /// The value of [`SET_LABEL`].
    set_id: String,
}

impl<'a> JobSet<'a> {
    pub fn new(
        mut documents: Vec<JobInput>,
        array: Option<ArrayIndexes>,
        options: &'a SubmitOptions,
    ) -> anyhow::Result<Self> {
        for document in &mut documents {
            ensure!(
                array.is_none() || job_args::get_environment(&mut document.definition).is_some(),
                UsageError("--array requires a job with a command".into())
            );
        }

        let request_id = options.select_request_id();
        let set = Self {
            documents,
            array_indexes: match array {
                Some(array) => array.into_vec().into_iter().map(Some).collect(),
                None => vec![None],
            },
            options,
            set_id: compute_short_digest(&request_id),
            request_id,
        };
        ensure!(
            set.get_job_count() <= MAX_SET_SIZE,
            UsageError(format!(
                "the documents and array indexes expand to {} jobs, and the limit is {MAX_SET_SIZE}",
                set.get_job_count()
            ))
        );
        Ok(set)
    }

    fn get_job_count(&self) -> usize {
        self.documents.len() * self.array_indexes.len()
    }

    /// Returns the document's index and the array index of the job at `position` in the set.
    fn locate_job(&self, position: usize) -> (usize, Option<u64>) {
        let array_size = self.array_indexes.len();
        (
            position / array_size,
            self.array_indexes[position % array_size],
        )
    }

    fn build_request(&self, position: usize) -> pb::SubmitJobRequest {
        let (document_index, array_index) = self.locate_job(position);
        let mut job = self.documents[document_index].clone();
        let mut request_id = format!("{}/{}", self.request_id, document_index + 1);

        let definition = &mut job.definition;
        definition.labels.extend(self.build_labels());
        if let Some(index) = array_index.map(|index| index.to_string()) {
            request_id += &format!("/{index}");
            definition.labels.insert(INDEX_LABEL.into(), index.clone());
            if let Some(environment) = job_args::get_environment(definition) {
                environment.insert(INDEX_VARIABLE.into(), index);
            }
        }
        self.options.build_request(job, request_id)
    }

    fn build_labels(&self) -> BTreeMap<String, String> {
        BTreeMap::from([(SET_LABEL.to_owned(), self.set_id.clone())])
    }

    /// Formats `position` for an error, such as `document 2, index 7`.
    fn describe_job(&self, position: usize) -> String {
        let (document_index, array_index) = self.locate_job(position);
        let document_number = document_index + 1;

        match array_index {
            Some(index) if self.documents.len() == 1 => format!("index {index}"),
            Some(index) => format!("document {document_number}, index {index}"),
            None => format!("document {document_number}"),
        }
    }
}

pub async fn submit_set(
    client: &Client,
    set: &JobSet<'_>,
    wait_mode: WaitMode,
    format: OutputFormat,
) -> anyhow::Result<ExitCode> {
    let mut results = Vec::with_capacity(set.get_job_count());
    let submit_result = submit_batches(client, set, &mut results).await;
    let jobs: Vec<_> = results.iter().filter_map(get_accepted_job).collect();

    // The ids are printed last, so that a closed pipe cannot interrupt the submission.
    if format == OutputFormat::Table {
        for job in &jobs {
            output::print_line(output::escape_control_chars(&job.id))?;
        }
    }
    let progress = format!(
        "submitted {} of {} jobs, with the label {SET_LABEL}={}",
        jobs.len(),
        set.get_job_count(),
        set.set_id
    );

    let mut exit_code = ExitCode::SUCCESS;
    match submit_result {
        Err(error) if jobs.is_empty() && is_definite_failure(&error) => return Err(error),
        Err(error) if results.iter().any(is_request_id_conflict) => {
            output::print_error(&format!(
                "{error:#}\n{progress}\nThese jobs differ from the earlier ones, so they need a new --request-id"
            ));
            exit_code = ExitCode::FAILURE;
        }
        Err(error) => {
            output::print_error(&format!(
                "{error:#}\n{progress}\nTo submit only the remaining jobs, repeat the command with --request-id {}",
                set.request_id
            ));
            exit_code = ExitCode::FAILURE;
        }
        Ok(()) => output::print_note(&progress),
    }

    if wait_mode == WaitMode::UntilFinished && exit_code == ExitCode::SUCCESS {
        let job_ids = jobs.iter().map(|job| job.id.clone()).collect();
        exit_code = set_progress::wait_for_set(client, set.build_labels(), job_ids).await?;
        if format == OutputFormat::Json {
            set_progress::refresh_results(client, set.build_labels(), &mut results).await?;
        }
    }
    if format == OutputFormat::Json {
        output::print_json(&pb::SubmitJobsResponse { results })?;
    }
    Ok(exit_code)
}

fn is_definite_failure(error: &anyhow::Error) -> bool {
    !matches!(error.downcast_ref(), Some(CallError::Indeterminate(_)))
}

fn is_request_id_conflict(result: &pb::SubmitResult) -> bool {
    matches!(&result.outcome, Some(Outcome::Refusal(rejection)) if rejection.code == tonic::Code::AlreadyExists as i32)
}

fn get_accepted_job(result: &pb::SubmitResult) -> Option<&pb::Job> {
    match &result.outcome {
        Some(Outcome::Job(job)) => Some(job),
        _ => None,
    }
}

/// Appends a result for each job to `results`, and stops after the first batch that has a rejection.
async fn submit_batches(
    client: &Client,
    set: &JobSet<'_>,
    results: &mut Vec<pb::SubmitResult>,
) -> anyhow::Result<()> {
    let mut requests = (0..set.get_job_count()).map(|position| set.build_request(position));

    while let Some(batch) = take_batch(&mut requests) {
        let response = client
            .call_with_retry(&batch, client.connection.timeout)
            .await?;
        ensure!(
            response.results.len() == batch.requests.len(),
            "the SubmitJobs response has {} results for {} jobs",
            response.results.len(),
            batch.requests.len()
        );

        let first_position = results.len();
        results.extend(response.results);
        check_rejections(set, first_position, &results[first_position..])?;
    }
    Ok(())
}

fn take_batch(
    requests: &mut impl Iterator<Item = pb::SubmitJobRequest>,
) -> Option<pb::SubmitJobsRequest> {
    let mut batch = Vec::new();
    let (mut byte_count, mut label_count) = (0, 0);

    while batch.len() < MAX_BATCH_ITEMS
        && byte_count < MAX_BATCH_BYTES
        && label_count < MAX_BATCH_LABELS
        && let Some(request) = requests.next()
    {
        byte_count += request.encoded_len();
        if let Some(Source::Job(definition)) = &request.source {
            label_count += definition.labels.len();
        }
        batch.push(request);
    }
    (!batch.is_empty()).then_some(pb::SubmitJobsRequest { requests: batch })
}

/// Fails if `results` has a rejection. The error has the first job for each distinct message.
fn check_rejections(
    set: &JobSet,
    first_position: usize,
    results: &[pb::SubmitResult],
) -> anyhow::Result<()> {
    let mut messages = Vec::new();
    let mut lines = Vec::new();

    for (position, result) in (first_position..).zip(results) {
        if let Some(Outcome::Refusal(rejection)) = &result.outcome
            && messages.len() < MAX_PRINTED_REJECTIONS
            && !messages.contains(&&rejection.message)
        {
            messages.push(&rejection.message);
            let subject = set.describe_job(position);
            lines.push(format!("{subject} was rejected: {}", rejection.message));
        }
    }

    ensure!(lines.is_empty(), lines.join("\n"));
    Ok(())
}
