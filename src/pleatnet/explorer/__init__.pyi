from .classifier_page import explore as explore
from .page import Page as Page
