"""Settings, the MongoDB store, the private server, and the steps of a generation."""

from buss_workflows.campaign.home import Home, open_campaign, open_store
from buss_workflows.campaign.intake import add_requests, add_results, admit_fingerprint
from buss_workflows.campaign.settings import Settings, load_settings
from buss_workflows.campaign.store import Store, campaign_names
from buss_workflows.campaign.summary import status, stored_study

__all__ = [
    "Home", "Settings", "Store", "add_requests", "add_results", "admit_fingerprint", "campaign_names", "load_settings",
    "open_campaign", "open_store", "status", "stored_study",
]  # fmt: skip
