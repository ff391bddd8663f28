//! The commands and their flags. The doc comments are the help text.

use std::path::PathBuf;

use clap::{ArgAction, ArgGroup, Args, Parser, Subcommand, ValueEnum};

use crate::engine::Forbid;

/// Makes Azure, Google Cloud and AWS resources match YAML definitions, with no state file
#[derive(Parser)]
#[command(
    name = "cloudbare",
    version,
    max_term_width = 120,
    after_help = "Exit codes: 0 done or nothing to change, 1 changes found or traffic not allowed, 2 something went wrong.\n\n\
                  Example:\n  cloudbare check -f firewalls/"
)]
pub(super) struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Subcommand)]
pub(super) enum Command {
    /// Make the cloud match the files; prints each diff, and never prompts
    #[command(after_help = "Example:\n  cloudbare apply -f shop/ --vars production.yaml")]
    Apply(ApplyArguments),
    /// Show what `apply` would do, as a unified diff; exits 1 if there is any
    #[command(after_help = "Example:\n  cloudbare check -f firewalls/ --unmanaged")]
    Check(CheckArguments),
    /// Delete what the files define, dependants first, or the resources at some addresses
    #[command(after_help = "Example:\n  cloudbare delete -f shop/ --vars staging.yaml --yes")]
    Delete(DeleteArguments),
    /// Print one resource, or every page of a list
    #[command(
        after_help = "Example:\n  cloudbare get /subscriptions/ID/resourceGroups/shop --query location"
    )]
    Get(AddressArguments),
    /// Run an action, wait for it, and print its answer, secrets included
    #[command(
        after_help = "Example:\n  cloudbare post /subscriptions/…/authorizationRules/NAME/listKeys --query primaryKey"
    )]
    Post(PostArguments),
    /// Print live resources as definitions that `check` finds unchanged
    #[command(after_help = "Example:\n  cloudbare export vpc-0abc --out firewalls/")]
    Export(ExportArguments),
    /// Print the fields that a type takes, from its cloud's schema
    #[command(after_help = "Example:\n  cloudbare describe AWS::SQS::Queue --example")]
    Describe(DescribeArguments),
    /// Find every mistake that needs no network or credentials
    #[command(after_help = "Example:\n  cloudbare validate -f firewalls/")]
    Validate(FileArguments),
    /// Print the documents with variables filled in and policies turned into each cloud's documents
    #[command(after_help = "Example:\n  cloudbare render -f policy.yaml --var environment=staging")]
    Render(FileArguments),
    /// Say for each firewall whether traffic is allowed, and by which rule; exits 1 unless all of it is
    #[command(after_help = "Example:\n  cloudbare explain -f firewalls/ tcp:22 --from internet")]
    Explain(ExplainArguments),
    /// Say whether a connection gets through every firewall and route on its way; exits 1 unless all of it does
    #[command(
        after_help = "Example:\n  cloudbare reach tcp:5432 --from web-1 --to db-1 --in aws:eu-west-1"
    )]
    Reach(ReachArguments),
    /// List every machine and service that the internet can reach, with the rule that lets it in
    #[command(after_help = "Example:\n  cloudbare exposure --in aws:eu-west-1 --in gcp:shop")]
    Exposure(EstateArguments),
    /// List the members of the files' stack, and who holds its lock
    #[command(after_help = "Example:\n  cloudbare stack -f shop/")]
    Stack(FileArguments),
    /// Serve the sandbox on 127.0.0.1, and print the variables that point a client at it
    #[cfg(feature = "sandbox")]
    #[command(after_help = "Example:\n  cloudbare sandbox /tmp/cloud --port 8900")]
    Sandbox(SandboxArguments),
    /// Print the JSON Schema of the file format, for editors
    #[command(after_help = "Example:\n  cloudbare schema > cloudbare.schema.json")]
    Schema,
    /// Print a shell completion script
    #[command(after_help = "Example:\n  source <(cloudbare completions bash)")]
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
#[command(next_help_heading = "Common options", next_display_order = 100)]
pub(super) struct Common {
    /// The form of the result
    #[arg(
        short,
        long,
        global = true,
        value_enum,
        ignore_case = true,
        default_value = "text"
    )]
    pub output: Format,
    /// Print this part of the JSON result, with secrets revealed; a string prints bare
    #[arg(long, global = true, value_name = "JMESPATH")]
    pub query: Option<String>,
    /// Do not mask secrets
    #[arg(long, global = true)]
    pub show_secrets: bool,
    /// How many reads and writes may be under way at once
    #[arg(long, global = true, value_name = "N", default_value_t = 32, value_parser = clap::value_parser!(u16).range(1..=4096))]
    pub parallel: u16,
    /// When to use colour; `auto` honours NO_COLOR
    #[arg(long, global = true, value_name = "WHEN", default_value = "auto", default_missing_value = "always", num_args = 0..=1)]
    pub color: clap::ColorChoice,
    /// Print each request; twice, also the bodies
    #[arg(short, long, global = true, action = ArgAction::Count)]
    pub verbose: u8,
    /// Use the built-in stand-in for the clouds, with its resources kept in DIR
    #[arg(long, global = true, value_name = "DIR")]
    pub sandbox: Option<PathBuf>,
    /// The Azure subscription of documents that name none
    #[arg(long, global = true, value_name = "ID", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub subscription: Option<String>,
    /// The Google Cloud project of documents that name none
    #[arg(long, global = true, value_name = "ID", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub project: Option<String>,
    /// The AWS region of documents that name none
    #[arg(long, global = true, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub region: Option<String>,
    /// The AWS profile of documents that name none
    #[arg(long, global = true, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub profile: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(super) enum Format {
    Text,
    Json,
    Yaml,
    /// For a pull request; with `check`, `apply`, `delete` and `exposure`
    Markdown,
    /// A diagram; with `exposure`
    Mermaid,
}

#[derive(Args)]
pub(super) struct FileArguments {
    /// A file, a folder of .yaml, .yml and .json files, or - for standard input; repeats
    #[arg(short, long = "file", value_name = "PATH", required = true)]
    pub files: Vec<PathBuf>,
    /// Set a variable; repeats, and wins over --vars
    #[arg(long, value_name = "NAME=VALUE")]
    pub var: Vec<String>,
    /// Read variables from a YAML or JSON file; repeats, and later ones win
    #[arg(long, value_name = "FILE")]
    pub vars: Vec<PathBuf>,
    /// Only the resource with this name or registered name, and what it needs; repeats
    #[arg(long, value_name = "NAME")]
    pub only: Vec<String>,
}

#[derive(Args)]
pub(super) struct PlanArguments {
    #[command(flatten)]
    pub files: FileArguments,
    /// Write even where nothing differs, which pushes secrets that cannot be compared
    #[arg(long)]
    pub force_update: bool,
    /// Let a delete or a replacement take resources inside it that the files do not account for
    #[arg(long)]
    pub cascade: bool,
    /// Print one line for each change, without diffs
    #[arg(long)]
    pub summary: bool,
    /// How long to wait for another run that holds the stack's lock
    #[arg(long, value_name = "SECONDS", default_value_t = 300)]
    pub lock_timeout: u32,
}

#[derive(Args)]
pub(super) struct ApplyArguments {
    #[command(flatten)]
    pub plan: PlanArguments,
    /// Change nothing: the same as `check`
    #[arg(long)]
    pub check: bool,
    /// With --check, also count resources and list items that no file declares
    #[arg(long, requires = "check")]
    pub unmanaged: bool,
    #[command(flatten)]
    pub guards: GuardArguments,
    /// Delete the stack's own resources whose documents have left the files
    #[arg(long)]
    pub prune: bool,
    /// Do nothing that this plan from `check --out` does not cover
    #[arg(long = "plan", value_name = "FILE")]
    pub saved: Option<PathBuf>,
    /// Before each write, add the definition that takes it back to this new file
    #[arg(long, value_name = "FILE", conflicts_with = "check")]
    pub undo: Option<PathBuf>,
}

#[derive(Args)]
pub(super) struct GuardArguments {
    /// Fail before any write if the plan holds such a change
    #[arg(
        long,
        value_name = "CHANGES",
        value_delimiter = ',',
        ignore_case = true
    )]
    pub forbid: Vec<Forbid>,
}

#[derive(Args)]
pub(super) struct CheckArguments {
    #[command(flatten)]
    pub plan: PlanArguments,
    /// Also count what no file declares: siblings of the declared resources, and items in their lists
    #[arg(long)]
    pub unmanaged: bool,
    #[command(flatten)]
    pub guards: GuardArguments,
    /// Also save the plan, without secrets, for `apply --plan`
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
}

#[derive(Args)]
#[command(mut_arg("files", |files| files.required(false).required_unless_present("addresses")))]
pub(super) struct DeleteArguments {
    /// In place of files, the addresses of single resources, as for `get`
    #[arg(value_name = "ADDRESS", conflicts_with_all = ["files", "var", "vars", "only"])]
    pub addresses: Vec<String>,
    /// The API version of the addresses; by default the newest stable one
    #[arg(long, value_name = "VERSION", conflicts_with = "files")]
    pub api_version: Option<String>,
    #[command(flatten)]
    pub plan: PlanArguments,
    /// Do not ask; needed without a terminal
    #[arg(short, long)]
    pub yes: bool,
    /// Only show what would be deleted
    #[arg(long)]
    pub check: bool,
}

#[derive(Args)]
pub(super) struct AddressArguments {
    /// An Azure id (/subscriptions/…), a Google API URL, AWS::Service::Type/IDENTIFIER, or sg-…
    pub address: String,
    /// The API version; by default the newest stable one
    #[arg(long, value_name = "VERSION")]
    pub api_version: Option<String>,
}

#[derive(Args)]
pub(super) struct PostArguments {
    #[command(flatten)]
    pub address: AddressArguments,
    /// The request's body
    #[arg(long, value_name = "JSON|@FILE")]
    pub body: Option<String>,
}

#[derive(Args)]
pub(super) struct ExportArguments {
    /// As for `get`, or a collection: an Azure resource group, a Google collection URL, an AWS type, gcp:PROJECT or aws
    #[arg(required = true, value_name = "ADDRESS")]
    pub addresses: Vec<String>,
    /// The API version; by default the newest stable one
    #[arg(long, value_name = "VERSION")]
    pub api_version: Option<String>,
    /// Write a file for each resource into DIR; an edited file is never overwritten
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
}

#[derive(Args)]
pub(super) struct DescribeArguments {
    /// AWS::Service::Type, Microsoft.Namespace/type[@VERSION], or a Google collection URL
    #[arg(value_name = "TYPE")]
    pub type_name: String,
    /// Describe this field and those in it, such as properties.encryption
    #[arg(long, value_name = "PATH")]
    pub field: Option<String>,
    /// Print a document to start from
    #[arg(long, conflicts_with = "field")]
    pub example: bool,
}

#[derive(Args)]
#[command(group = ArgGroup::new("peer").required(true))]
pub(super) struct ExplainArguments {
    #[command(flatten)]
    pub files: FileArguments,
    /// Such as tcp:22, udp:1000-2000 or icmp
    pub service: String,
    /// Inbound traffic from an address, a network, `internet`, `any`, a group or a tag
    #[arg(long, value_name = "PEER", group = "peer")]
    pub from: Option<String>,
    /// Outbound traffic to such a peer
    #[arg(long, value_name = "PEER", group = "peer")]
    pub to: Option<String>,
    /// Ask about the cloud's present rules, not the files'
    #[arg(long)]
    pub live: bool,
}

#[derive(Args)]
pub(super) struct ReachArguments {
    /// Such as tcp:22, udp:1000-2000 or icmp
    pub service: String,
    /// An address, a network, `internet`, a machine's id or name, a group or tag, or `all`
    #[arg(long, value_name = "PEER")]
    pub from: String,
    /// Written like --from
    #[arg(long, value_name = "PEER")]
    pub to: String,
    #[command(flatten)]
    pub estate: EstateArguments,
}

#[derive(Args)]
pub(super) struct EstateArguments {
    /// What to read: aws:[PROFILE/]REGION, azure:SUBSCRIPTION or gcp:PROJECT; repeats. With -f, what the files use
    #[arg(long = "in", value_name = "PLACE")]
    pub scopes: Vec<String>,
    /// Answer for the cloud as it will be once these files are applied; repeats
    #[arg(short, long = "file", value_name = "PATH")]
    pub files: Vec<PathBuf>,
    /// Set a variable; repeats, and wins over --vars
    #[arg(long, value_name = "NAME=VALUE", requires = "files")]
    pub var: Vec<String>,
    /// Read variables from a YAML or JSON file; repeats, and later ones win
    #[arg(long, value_name = "FILE", requires = "files")]
    pub vars: Vec<PathBuf>,
    /// Apply only the resource with this name or registered name, and what it needs; repeats
    #[arg(long, value_name = "NAME", requires = "files")]
    pub only: Vec<String>,
}

#[cfg(feature = "sandbox")]
#[derive(Args)]
pub(super) struct SandboxArguments {
    /// Where its resources are kept
    pub dir: PathBuf,
    /// By default, any free port
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub port: u16,
    /// Delays, limits and faults, such as {"delay_ms": 50}
    #[arg(long, value_name = "JSON")]
    pub conditions: Option<String>,
}
